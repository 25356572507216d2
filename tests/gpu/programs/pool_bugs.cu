// Tensors in one pool, which the GPU sees as one allocation. argv[1] names the bug, and `none` has all that only looks like one.
// With a second argument, the pool takes that many MiB.
#include <cstdint>
#include <string>

#include "support.h"

constexpr int ROWS = 16, WIDTH = 64, SIZE = ROWS * WIDTH;
enum Type : uint64_t { UNKNOWN = 0, F32 = 3, I32 = 9, I64 = 11 };

// What gpureel_mark_tensor and gpureel_unmark_tensor send.
static void tell(uint32_t request, std::vector<uint64_t> words, std::string name) {
  auto obey = (void (*)(uint32_t, const void *, size_t, void *))dlsym(RTLD_DEFAULT, "gpureel_hooks_obey");
  uint64_t reply[256];
  name.insert(0, (const char *)words.data(), 8 * words.size());
  if (obey) obey(request, name.data(), name.size(), reply);
}

template <class T> static T *tensor(char *&next, Type type, uint64_t rows, uint64_t columns, const char *name) {
  T *block = (T *)next;
  if (type == UNKNOWN) tell(9, {(uint64_t)block, rows * columns * sizeof(T), 0, 0}, name);
  else tell(9, {(uint64_t)block, rows * columns * sizeof(T), type, 2, rows, columns}, name);
  next += (rows * columns * sizeof(T) + 511) / 512 * 512;
  return block;
}

__global__ void count_up(float *x) { x[I] = I + 1; }
__global__ void choose(int *rows, int last) { rows[I] = I == 5 ? last : I; }
__global__ void lookup(float *out, const float *table, const int *rows) { out[I] = table[rows[blockIdx.x] * WIDTH + (int)threadIdx.x]; }
__global__ void halve(float *out, const float *x) { out[I] = x[I % SIZE] / 2; }
__global__ void clear(float *x) { x[I] = 0; }
__global__ void accumulate(float *sum, const float *x) { sum[I] += x[I]; }
__global__ void spoil(float *x) { x[7] = sqrtf(-x[7]); }
__global__ void add_through(float *const *pair) { pair[0][I] += pair[1][I]; }

int main(int argc, char **argv) {
  std::string bug = argc > 1 ? argv[1] : "none";
  char *next;
  OK(cudaMalloc(&next, (size_t)(argc > 2 ? atoi(argv[2]) : 2) << 20));
  float *before = tensor<float>(next, F32, ROWS, WIDTH, "before"), *table = tensor<float>(next, F32, ROWS, WIDTH, "table");
  float *half = tensor<float>(next, F32, ROWS, WIDTH, "half"), *found = tensor<float>(next, F32, ROWS, WIDTH, "found");
  int *rows = tensor<int>(next, I32, 1, ROWS, "rows");
  float **pair = tensor<float *>(next, I64, 1, 2, "pair");
  count_up<<<ROWS, WIDTH>>>(before);                                          // 1
  count_up<<<ROWS, WIDTH>>>(table);                                           // 2
  choose<<<1, ROWS>>>(rows, bug == "index" ? -3 : 5);                         // 3
  lookup<<<ROWS, WIDTH>>>(found, table, rows);                                // 4
  halve<<<ROWS + (bug == "write"), WIDTH>>>(half, table);                     // 5

  // The next tensor gets the block of one that has ended, or one that is new. Half of it is ever used.
  tell(10, {(uint64_t)before, 0, 0, 0}, "");
  if (bug != "fresh") next = (char *)before;
  float *sum = tensor<float>(next, bug == "untyped" ? UNKNOWN : F32, ROWS, WIDTH, "sum");
  clear<<<bug == "reused" || bug == "fresh" ? 3 : ROWS / 2, WIDTH>>>(sum);    // 6
  accumulate<<<ROWS / 2, WIDTH>>>(sum, found);                                // 7
  float *both[] = {sum, half};
  OK(cudaMemcpy(pair, both, sizeof both, cudaMemcpyHostToDevice));
  add_through<<<ROWS / 2, WIDTH>>>(pair);                                     // 8
  if (bug == "untyped") spoil<<<1, 1>>>(sum);                                 // 9
  std::vector<float> host(SIZE);
  OK(cudaMemcpy(host.data(), sum, SIZE * sizeof(float), cudaMemcpyDeviceToHost));
  EXPECT(host[0] == 1.5 || bug == "write");
}
