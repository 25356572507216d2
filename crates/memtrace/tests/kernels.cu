// Kernels whose cubin is read for its lines, and for instructions that cannot be patched.
extern "C" __global__ void first(int *x) {
  x[threadIdx.x] = 1;
}

extern "C" __global__ void second(int *x) {
  atomicAdd(x, threadIdx.x);
}

extern "C" __global__ void tensors(const void *map, unsigned shared, unsigned barrier, int at) {
  asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3}], [%2];" ::"r"(shared),
               "l"(map), "r"(barrier), "r"(at));
  asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%2}], [%1];" ::"l"(map), "r"(shared), "r"(at));
  asm volatile("cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%0, {%2}], [%1];" ::"l"(map), "r"(shared),
               "r"(at));
  asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
               "[%0], [%1, {%3}], [%2], 3;" ::"r"(shared), "l"(map), "r"(barrier), "r"(at));
}
