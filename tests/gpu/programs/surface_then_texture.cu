// One kernel writes an array through a surface. Only then is a texture made, through which another reads it. Twice.
#include "support.h"

__global__ void write_halves(cudaSurfaceObject_t surface) { surf2Dwrite(I + 0.5f, surface, I % 32 * sizeof(float), I / 32); }

__global__ void read_back(cudaTextureObject_t texture, int *x) { x[I] = 2 * (tex2D<float>(texture, I % 32, I / 32) - I); }

int main() {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{cudaResourceTypeArray};
  OK(cudaMallocArray(&resource.res.array.array, &format, 32, N / 32, cudaArraySurfaceLoadStore));
  for (int round = 0; round < 2; round++) {
    int *x = filled(0);
    cudaSurfaceObject_t surface;
    OK(cudaCreateSurfaceObject(&surface, &resource));
    write_halves<<<ALL>>>(surface);
    OK(cudaDeviceSynchronize());
    cudaTextureDesc sampling{};
    cudaTextureObject_t texture;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    read_back<<<ALL>>>(texture, x);
    EXPECT(holds(x, 1));
    OK(cudaDestroySurfaceObject(surface));
    OK(cudaDestroyTextureObject(texture));
  }
}
