// A list in managed memory, which the host, kernels, fills and copies all write.
#include "support.h"

struct Link { Link *next; int values[N]; };
__global__ void sum_into_first(Link *first) {
  for (Link *link = first->next; link; link = link->next) first->values[I] += link->values[I]++;
}

int main() {
  Link *links[4];
  for (Link *&link : links) OK(cudaMallocManaged(&link, sizeof(Link)));
  for (int i = 0; i < 4; i++) links[i]->next = i < 3 ? links[i + 1] : nullptr, set(links[i]->values, i);
  sum_into_first<<<ALL>>>(links[0]);
  sum_into_first<<<ALL>>>(links[0]);
  OK(cudaDeviceSynchronize());
  EXPECT(links[0]->values[5] == 15);

  int *x = filled(100);
  OK(cudaMemset(links[0]->values, 0, BYTES));
  OK(cudaMemcpy(links[1]->values, x, BYTES, cudaMemcpyDefault));
  OK(cudaDeviceSynchronize());
  links[1]->values[0] = 200, links[2]->next = nullptr;
  OK(cudaFree(links[3]));
  sum_into_first<<<ALL>>>(links[0]);
  OK(cudaMemcpy(x, links[0]->values, BYTES, cudaMemcpyDefault));
  int back[2];
  OK(cudaMemcpy(back, x, sizeof back, cudaMemcpyDeviceToHost));
  EXPECT(back[0] == 204 && back[1] == 104);
}
