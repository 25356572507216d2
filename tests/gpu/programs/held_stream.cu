// A kernel holds up a stream until the host lets it go. It has the name of the one that XLA's autotuner does that with.
// A capture that waited for it would make it give up, and so would a replay that never let it go.
#include "support.h"

namespace stream_executor {
__global__ void DelayKernel(volatile int *flag, int *gave_up) {
  for (long long start = clock64(); !*flag;)
    if (clock64() - start > 1500000000) return void(*gave_up = 1);
}
}  // namespace stream_executor

int main() {
  int *flag = pinned(), *gave_up = filled(0);
  // Loading a kernel can wait for the GPU.
  add<<<ALL>>>(gave_up, 0);
  for (int round = 0; round < 2; round++) {
    set(flag, 0);
    stream_executor::DelayKernel<<<1, 1>>>(flag, gave_up);
    add<<<ALL>>>(gave_up, 0);
    *(volatile int *)flag = 1;
    OK(cudaDeviceSynchronize());
  }
  EXPECT(holds(gave_up, 0));
}
