// What a program does that no call to HIP shows. It runs the case that its argument names.
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define OK(call) \
  if (int error = (call)) printf("line %d: error %d\n", __LINE__, error), exit(1)

extern "C" __attribute__((weak)) void roctxMarkA(const char *);

constexpr int N = 256;

__global__ void add(int *x, int by) { x[threadIdx.x] += by; }

// The host has the pointer to spare: the result is the clock, so that a replay differs on any system.
__global__ void ignore(int *x, const int *) { x[threadIdx.x] = clock64(); }

int first_of(const int *x) {
  std::vector<int> host(N);
  OK(hipMemcpy(host.data(), x, N * sizeof(int), hipMemcpyDeviceToHost));
  return host[0];
}

// Between its kernels, the host writes device memory through the bus.
void write_directly(int *x, int rounds) {
  for (int round = 0; round < rounds; round++) {
    x[0] += 100;
    add<<<1, N>>>(x, 2);
    OK(hipDeviceSynchronize());
  }
  printf("%d\n", first_of(x));
}

int main(int, char **argv) {
  std::string name = argv[1];
  int *x;
  if (name == "mark" || name == "error_string") {
    if (name == "mark") roctxMarkA("set-up");
    else hipGetErrorString(hipSuccess);
    int status = 0;
    if (fork() != 0) return wait(&status), status != 0;
    OK(hipMalloc(&x, N * sizeof(int)));
    OK(hipMemset(x, 0, N * sizeof(int)));
    add<<<1, N>>>(x, 7);
    printf("%d\n", first_of(x));
  } else if (name == "fine_grained") {
    OK(hipExtMallocWithFlags((void **)&x, 2 << 20, hipDeviceMallocFinegrained));
    write_directly(x, 3);
  } else if (name == "small" || name == "large") {
    OK(hipMalloc(&x, name == "small" ? N * sizeof(int) : 2 << 20));
    write_directly(x, 3);
  } else if (name == "malloc") {
    OK(hipMalloc(&x, N * sizeof(int)));
    ignore<<<1, N>>>(x, (int *)malloc(1 << 20));
    first_of(x);
  }
}
