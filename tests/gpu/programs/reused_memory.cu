// Memory that is freed and allocated again. Prints whether what no kernel wrote reads as zeros.
#include "support.h"

int main() {
  int *keeps_the_page = filled(0), zeros = 0;
  add<<<ALL>>>(keeps_the_page, 1);
  EXPECT(holds(keeps_the_page, 1));
  for (int round = 0; round < 4; round++) {
    int *x = filled(7), *large;
    OK(cudaMalloc(&large, size_t(round + 1) << 22));
    add<<<ALL>>>(x, 1);
    OK(cudaFree(x));
    OK(cudaFree(large));
    OK(cudaMalloc(&x, BYTES));
    zeros += holds(x, 0);
    OK(cudaFree(x));
  }
  printf("zeros=%d\n", zeros);
}
