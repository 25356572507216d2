// Copies into, between and out of arrays of each shape. One has more rows than fit in a block of the file.
#include "support.h"

static cudaArray_t array_of(cudaExtent size, unsigned flags = 0) {
  cudaArray_t made;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  OK(cudaMalloc3DArray(&made, &format, size, flags));
  return made;
}

int main() {
  constexpr int WIDTH = 300, ROWS = 1000;
  std::vector<int> host(WIDTH * ROWS), back(WIDTH * ROWS);
  for (size_t i = 0; i < host.size(); i++) host[i] = i;
  cudaArray_t first = array_of({WIDTH, ROWS, 0}), second = array_of({WIDTH + 7, ROWS, 0});
  OK(cudaMemcpy2DToArray(first, 0, 0, host.data(), WIDTH * 4, WIDTH * 4, ROWS, cudaMemcpyHostToDevice));
  OK(cudaMemcpy2DArrayToArray(second, 8, 0, first, 0, 0, WIDTH * 4, ROWS));
  OK(cudaMemcpy2DFromArray(back.data(), WIDTH * 4, second, 8, 0, WIDTH * 4, ROWS, cudaMemcpyDeviceToHost));
  EXPECT(back == host);
  OK(cudaFreeArray(first));

  int *x = filled(1), *corner = pinned();
  cudaStream_t side = stream();
  add<<<ALL, 0, side>>>(x, 4);
  OK(cudaMemcpy2DToArrayAsync(second, 12, 1, x, 128, 8, 2, cudaMemcpyDeviceToDevice, side));
  OK(cudaMemcpy2DFromArrayAsync(corner, 16, second, 8, 1, 16, 2, cudaMemcpyDeviceToHost, side));
  OK(cudaStreamSynchronize(side));
  EXPECT(corner[0] == WIDTH && corner[1] == 5 && corner[6] == 5 && corner[7] == 2 * WIDTH + 3);

  for (unsigned flags : {cudaArrayDefault, cudaArrayLayered}) {
    cudaMemcpy3DParms in{}, out{};
    in.srcPtr = {host.data(), 20, 20, 4}, in.dstArray = array_of({5, 4, 3}, flags);
    in.extent = {5, 4, 3}, in.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&in));
    out.srcArray = in.dstArray, out.srcPos = {1, 0, 1}, out.dstPtr = {back.data(), 8, 8, 4};
    out.extent = {2, 4, 2}, out.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&out));
    EXPECT(back[0] == 21 && back[15] == 57);
  }
}
