// Every way to launch: with attributes, cooperatively, with a packed buffer, with very large arguments,
// and with a limit on shared memory that is raised between launches.
#include "support.h"

#include <cooperative_groups.h>
#include <cuda.h>

__global__ void through_shared(int *x, int words) {
  extern __shared__ int shared[];
  shared[words - 1 - threadIdx.x] = x[I];
  x[I] = shared[words - 1 - threadIdx.x] + 1;
}

__global__ void across_grid(int *x) {
  int mirrored = x[N - 1 - I];
  cooperative_groups::this_grid().sync();
  x[I] = mirrored + 1;
}

__global__ void by_cluster(int *x) {
#if __CUDA_ARCH__ >= 900
  x[I] += cooperative_groups::this_cluster().num_blocks();
#endif
}

struct Table { int values[5000]; };
__global__ void look_up(char tag, Table table, int *x) { x[I] += table.values[4999] + tag; }

int main() {
  int *x = filled(0), major;
  through_shared<<<ALL, 1024>>>(x, 256);
  OK(cudaFuncSetAttribute(through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
  through_shared<<<ALL, 60000>>>(x, 15000);

  void *arguments[] = {&x};
  OK(cudaLaunchCooperativeKernel((void *)across_grid, N / 256, 256, arguments));

  static Table table;
  table.values[4999] = 10;
  look_up<<<ALL>>>(20, table, x);

  CUfunction function;
  OK(cudaGetFuncBySymbol(&function, (void *)add));
  struct { int *x; int by; } packed{x, 100};
  size_t bytes = sizeof x + sizeof(int);
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  OK(DRIVER(cuLaunchKernel)(function, N / 256, 1, 1, 256, 1, 1, 0, nullptr, nullptr, extra));

  OK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major >= 9) {
    cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {4, 1, 1};
    cudaLaunchConfig_t config{N / 256, 256, 0, nullptr, &cluster, 1};
    OK(cudaLaunchKernelEx(&config, by_cluster, x));
  }
  EXPECT(holds(x, major >= 9 ? 137 : 133));
}
