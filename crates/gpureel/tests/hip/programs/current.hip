// What current releases of ROCm do differently. The first argument names the function to run, and the rest are its own.
// It is built after tests/gpu/programs/support.h.
#include <cstring>

extern "C" __attribute__((weak)) int hipFutureSum(long, long, long, long, long, long, long, long *), hipDeviceGetFuture(int *);

void one_launch() {
  int *x = filled(1);
  add<<<ALL>>>(x, 2);
  EXPECT(holds(x, 3));
}

void each_gpu() {
  int count;
  OK(hipGetDeviceCount(&count));
  for (int device = 0; device < count; device++) {
    OK(hipSetDevice(device));
    one_launch();
  }
}

__global__ void step(unsigned *x, unsigned term, int ticks) {
  for (long long start = clock64(); clock64() - start < ticks;) {}
  *x = *x * 31 + term;
}

// Launches a graph again and again while the GPU is behind. The result depends on the order of all the kernels.
void full_queue(int nodes, int rounds) {
  unsigned *x = (unsigned *)filled(0), expected = 0, found;
  hipStream_t in = stream();
  hipGraph_t graph;
  OK(hipStreamBeginCapture(in, hipStreamCaptureModeGlobal));
  for (int node = 0; node < nodes; node++) step<<<1, 1, 0, in>>>(x, node, 100000);
  OK(hipStreamEndCapture(in, &graph));
  hipGraphExec_t executable = instantiate(graph);
  for (int round = 0; round < rounds; round++) {
    OK(hipGraphLaunch(executable, in));
    for (int node = 0; node < nodes; node++) expected = expected * 31 + node;
  }
  OK(hipStreamSynchronize(in));
  OK(hipMemcpy(&found, x, sizeof found, hipMemcpyDeviceToHost));
  EXPECT(found == expected);
}

void cooperative() {
  int *x = filled(1), by = 2;
  void *arguments[] = {&x, &by};
  OK(hipLaunchCooperativeKernel((void *)add, N / 256, 256, arguments, 0, stream()));
  OK(hipDeviceSynchronize());
  EXPECT(holds(x, 3));
}

#if HIP_VERSION_MAJOR >= 6
void mapped(size_t megabytes) {
  size_t bytes = megabytes << 20;
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.location.type = hipMemLocationTypeDevice;
  hipMemGenericAllocationHandle_t backing;
  int *x;
  OK(hipMemCreate(&backing, bytes, &properties, 0));
  OK(hipMemAddressReserve((void **)&x, bytes, 0, nullptr, 0));
  OK(hipMemMap(x, bytes, 0, backing, 0));
  hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
  OK(hipMemSetAccess(x, bytes, &access, 1));
  OK(hipMemset(x, 0, BYTES));
  for (int launch = 0; launch < 3; launch++) add<<<ALL>>>(x, 2);
  EXPECT(holds(x, 6));
  // ROCr 6.4 crashes at exit if anything is still mapped.
  OK(hipMemUnmap(x, bytes));
  OK(hipMemRelease(backing));
}
#endif

#ifdef HAS_ROCM_7
// The result depends on the launches' being in their stream, behind the slow one.
void extended_launch() {
  int *x = filled(1), *y = filled(0);
  hipStream_t in = stream();
  add_slowly<<<ALL, 0, in>>>(x, 2);
  hipLaunchConfig_t runtime{dim3(N / 256), dim3(256), 0, in};
  OK(hipLaunchKernelEx(&runtime, add_from, y, x));

  hipFunction_t function;
  OK(hipGetFuncBySymbol(&function, (void *)add_from));
  HIP_LAUNCH_CONFIG driver{N / 256, 1, 1, 256, 1, 1, 0, in};
  void *arguments[] = {&y, &x};
  OK(hipDrvLaunchKernelEx(&driver, function, arguments, nullptr));
  OK(hipStreamSynchronize(in));
  EXPECT(holds(y, 6));
}

void batched_copies() {
  int *x = filled(0), *y = filled(0), *first = pinned(), *second = pinned();
  set(first, 4), set(second, 5);
  void *to[] = {x, y}, *from[] = {first, second};
  size_t sizes[] = {BYTES, BYTES}, failed;
  hipStream_t in = stream();
  OK(hipMemcpyBatchAsync(to, from, sizes, 2, nullptr, nullptr, 0, &failed, in));
  add_from<<<ALL, 0, in>>>(x, y);
  OK(hipStreamSynchronize(in));
  EXPECT(holds(x, 9));
}
#endif

void newer_calls() {
  long sum;
  OK(hipFutureSum(1, 2, 3, 4, 5, 6, 7, &sum));
  EXPECT(sum == 28);
  OK(((int (*)())dlsym(RTLD_DEFAULT, "hipFutureLookedUp"))());
  EXPECT(!dlsym(RTLD_DEFAULT, "hipFutureMissing"));
  one_launch();
}

void newer_question() {
  int value;
  one_launch();
  OK(hipDeviceGetFuture(&value));
  EXPECT(value == 7);
}

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  if (is("one_launch")) one_launch();
  else if (is("no_tools_variable")) setenv("HSA_TOOLS_LIB", "", 1), one_launch();
  else if (is("each_gpu")) each_gpu();
  else if (is("full_queue")) full_queue(atoi(argv[2]), atoi(argv[3]));
  else if (is("cooperative")) cooperative();
#if HIP_VERSION_MAJOR >= 6
  else if (is("mapped")) mapped(atoi(argv[2]));
#endif
#ifdef HAS_ROCM_7
  else if (is("extended_launch")) extended_launch();
  else if (is("batched_copies")) batched_copies();
#endif
  else if (is("newer_calls")) newer_calls();
  else if (is("newer_question")) newer_question();
  else return 2;
  puts("ok");
}
