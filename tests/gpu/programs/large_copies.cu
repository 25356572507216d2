// Copies that are larger than any buffer of the recorder or the replay, of data that repeats.
#include "support.h"

int main() {
  std::vector<int> host(25 << 20), back(host.size());
  for (size_t i = 0; i < host.size(); i++) host[i] = i % (1 << 20) * 2654435761u;
  int *x;
  OK(cudaMalloc(&x, host.size() * sizeof(int)));
  for (int round = 1; round <= 2; round++) {
    OK(cudaMemcpy(x, host.data(), host.size() * sizeof(int), cudaMemcpyHostToDevice));
    add<<<ALL>>>(x + host.size() - N, round);
    OK(cudaMemcpy(back.data(), x, host.size() * sizeof(int), cudaMemcpyDeviceToHost));
    EXPECT(back.back() == host.back() + round && back[12345] == host[12345]);
  }
}
