// The four kernels of the STREAM memory benchmark, for a few rounds, between two events.
#include "gpu.h"

constexpr int COUNT = 32768, ROUNDS = 5;
constexpr double SCALAR = 3;

__global__ void copy(double *c, const double *a) {
  int i = thread_index();
  c[i] = a[i];
}

__global__ void scale(double *b, const double *c) {
  int i = thread_index();
  b[i] = SCALAR * c[i];
}

__global__ void add(double *c, const double *a, const double *b) {
  int i = thread_index();
  c[i] = a[i] + b[i];
}

__global__ void triad(double *a, const double *b, const double *c) {
  int i = thread_index();
  a[i] = b[i] + SCALAR * c[i];
}

int main() {
  std::vector<double> expected(COUNT);
  for (int i = 0; i < COUNT; i++) expected[i] = i % 251;
  double *a = upload(expected), *b = allocate<double>(COUNT), *c = allocate<double>(COUNT);

  GPU(Event_t) start, stop;
  CHECK(GPU(EventCreate)(&start));
  CHECK(GPU(EventCreate)(&stop));
  CHECK(GPU(EventRecord)(start));
  for (int round = 0; round < ROUNDS; round++) {
    copy<<<COUNT / BLOCK, BLOCK>>>(c, a);
    scale<<<COUNT / BLOCK, BLOCK>>>(b, c);
    add<<<COUNT / BLOCK, BLOCK>>>(c, a, b);
    triad<<<COUNT / BLOCK, BLOCK>>>(a, b, c);
    for (double &value : expected) value *= SCALAR + SCALAR * (1 + SCALAR);
  }
  CHECK(GPU(EventRecord)(stop));
  CHECK(GPU(EventSynchronize)(stop));
  std::vector<double> found = download(a, COUNT);

  for (auto event : {start, stop}) CHECK(GPU(EventDestroy)(event));
  for (double *buffer : {a, b, c}) CHECK(GPU(Free)(buffer));
  return verdict("stream", found, expected);
}
