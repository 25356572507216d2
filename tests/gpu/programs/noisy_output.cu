// Floats whose last bits are not the same twice, as after atomic additions. They are off by at most 0.25.
#include "support.h"

__global__ void measure(float *x) { x[I] = I + 1 + (I > 1 ? clock64() % 251 : 0) * 1e-3f; }

int main() {
  float *x = (float *)filled(0), host[N];
  measure<<<ALL>>>(x);
  OK(cudaMemcpy(host, x, BYTES, cudaMemcpyDeviceToHost));
  EXPECT(host[N - 1] >= N);
}
