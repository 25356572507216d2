// A kernel with more than 4 KiB of parameters, launched plainly and in a graph.
#include "support.h"

struct Table { int at[1500]; };

__global__ void add_ends(int *x, Table table) { x[I] += table.at[0] + table.at[1499]; }

int main() {
  int *x = filled(0);
  Table table{};
  table.at[0] = 30, table.at[1499] = 4;
  cudaStream_t side = stream();
  add_ends<<<ALL, 0, side>>>(x, table);
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  table.at[1499] = 500;
  add_ends<<<ALL, 0, side>>>(x, table);
  OK(cudaStreamEndCapture(side, &graph));
  OK(cudaGraphLaunch(instantiate(graph), side));
  OK(cudaStreamSynchronize(side));
  EXPECT(holds(x, 564));
}
