// Textures of an array, a mipmap and linear memory. Kernels find them in a table, and one takes a number that another had.
// The second launch is a range, so that a window can begin with all of them made.
#include "support.h"

struct Table {
  cudaTextureObject_t smooth, mipmap, linear;
};

__global__ void sample(int *x, const Table *table) {
  x[I] += tex2D<float>(table->smooth, 1, 0.5f) + tex2DLod<float>(table->mipmap, 0.5f, 0.5f, 1) + tex1Dfetch<int>(table->linear, I);
}

static cudaTextureObject_t texture_of(cudaResourceDesc resource, cudaTextureDesc sampling = {}) {
  cudaTextureObject_t made;
  OK(cudaCreateTextureObject(&made, &resource, &sampling, nullptr));
  return made;
}

static void store(cudaArray_t array, int side, std::vector<float> values) {
  OK(cudaMemcpy2DToArray(array, 0, 0, values.data(), side * 4, side * 4, side, cudaMemcpyHostToDevice));
}

int main() {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc array{cudaResourceTypeArray}, mipmap{cudaResourceTypeMipmappedArray}, linear{cudaResourceTypeLinear};
  OK(cudaMallocArray(&array.res.array.array, &format, 2, 2));
  store(array.res.array.array, 2, {10, 30, 0, 0});
  OK(cudaMallocMipmappedArray(&mipmap.res.mipmap.mipmap, &format, {4, 4, 0}, 9));
  cudaArray_t level;
  OK(cudaGetMipmappedArrayLevel(&level, mipmap.res.mipmap.mipmap, 1));
  store(level, 2, {300, 300, 300, 300});
  linear.res.linear = {filled(4000), cudaCreateChannelDesc<int>(), BYTES};

  cudaTextureDesc smooth{}, by_level{};
  smooth.filterMode = cudaFilterModeLinear;
  by_level.normalizedCoords = 1, by_level.maxMipmapLevelClamp = 2;
  cudaTextureObject_t spare[] = {texture_of(linear), texture_of(linear)};
  Table table{texture_of(array, smooth), texture_of(mipmap, by_level)}, *on_device;
  for (auto texture : spare) OK(cudaDestroyTextureObject(texture));
  table.linear = texture_of(linear);
  OK(cudaMalloc(&on_device, sizeof table));
  OK(cudaMemcpy(on_device, &table, sizeof table, cudaMemcpyHostToDevice));

  int *x = filled(0);
  sample<<<ALL>>>(x, on_device);
  push_range("second");
  sample<<<ALL>>>(x, on_device);
  EXPECT(holds(x, 2 * 4320));
  pop_range();
  OK(cudaDestroyTextureObject(table.mipmap));
  OK(cudaFreeMipmappedArray(mipmap.res.mipmap.mipmap));
}
