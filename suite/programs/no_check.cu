// A kernel whose result never reaches the host.
#include "support.h"

int main() {
  add<<<ALL>>>(filled(0), 1);
  OK(cudaDeviceSynchronize());
}
