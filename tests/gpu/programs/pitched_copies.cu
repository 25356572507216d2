// Copies and fills of rows and of slices, in every direction. One has more rows than fit in a block of the file.
#include "support.h"

int main() {
  constexpr int WIDTH = 300, ROWS = 1000, HOST_PITCH = 310;
  std::vector<int> host(HOST_PITCH * ROWS), back(HOST_PITCH * ROWS, -1);
  for (size_t i = 0; i < host.size(); i++) host[i] = i;
  int *x, *y, *corner = pinned();
  size_t pitch;
  cudaStream_t side = stream();
  OK(cudaMallocPitch((void **)&x, &pitch, WIDTH * 4, ROWS));
  OK(cudaMalloc(&y, 2048 * ROWS));
  OK(cudaMemcpy2D(x, pitch, host.data(), HOST_PITCH * 4, WIDTH * 4, ROWS, cudaMemcpyHostToDevice));
  OK(cudaDeviceSynchronize());
  OK(cudaMemset2DAsync(x + 1, pitch, 1, 8, 3, side));
  OK(cudaMemcpy2DAsync(y, 2048, x, pitch, WIDTH * 4, ROWS, cudaMemcpyDeviceToDevice, side));
  add<<<1, 256, 0, side>>>(y, 5);
  OK(cudaMemcpy2DAsync(corner, 32, y, 2048, 16, 4, cudaMemcpyDeviceToHost, side));
  OK(cudaStreamSynchronize(side));
  EXPECT(corner[0] == 5 && corner[9] == 0x01010101 && corner[25] == 3 * HOST_PITCH + 1);
  OK(cudaMemcpy2D(back.data(), HOST_PITCH * 4, y, 2048, WIDTH * 4, ROWS, cudaMemcpyDeviceToHost));
  EXPECT(back[999 * HOST_PITCH + 299] == 999 * HOST_PITCH + 299 && back[WIDTH] == -1);

  cudaPitchedPtr cube;
  OK(cudaMalloc3D(&cube, cudaExtent{64, 8, 4}));
  OK(cudaMemset3D(cube, 2, cudaExtent{64, 8, 4}));
  cudaMemcpy3DParms in{}, out{};
  in.srcPtr = {host.data(), 40, 40, 5}, in.srcPos = {4, 1, 1}, in.dstPtr = cube, in.dstPos = {8, 2, 1};
  in.extent = {16, 3, 2}, in.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&in));
  out.srcPtr = cube, out.dstPtr = {back.data(), 64, 64, 8}, out.extent = {64, 8, 4}, out.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&out));
  EXPECT(back[0] == 0x02020202 && back[(2 * 8 + 2) * 16 + 2] == (2 * 5 + 1) * 10 + 1);
}
