// Kernels read and write an array through a surface.
#include "support.h"

__global__ void increase(cudaSurfaceObject_t surface, int by) {
  int x = I % 32 * sizeof(int), y = I / 32;
  surf2Dwrite(surf2Dread<int>(surface, x, y) + by, surface, x, y);
}

int main() {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  cudaResourceDesc resource{cudaResourceTypeArray};
  cudaArray_t &array = resource.res.array.array;
  OK(cudaMallocArray(&array, &format, 32, N / 32, cudaArraySurfaceLoadStore));
  OK(cudaMemcpy2DToArray(array, 0, 0, filled(1), 128, 128, N / 32, cudaMemcpyDeviceToDevice));
  cudaSurfaceObject_t surface;
  OK(cudaCreateSurfaceObject(&surface, &resource));
  increase<<<ALL>>>(surface, 20);
  increase<<<ALL>>>(surface, 300);
  std::vector<int> host(N);
  OK(cudaMemcpy2DFromArray(host.data(), 128, array, 0, 0, 128, N / 32, cudaMemcpyDeviceToHost));
  EXPECT(host == std::vector<int>(N, 321));
  OK(cudaDestroySurfaceObject(surface));
  OK(cudaFreeArray(array));
}
