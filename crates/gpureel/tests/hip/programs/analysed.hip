// Programs whose faults, dependencies and stacks are known. The first argument chooses one, and a second mends it.
// A comment that begins with @ names its line for the tests.
#include "gpu.h"

#include <dlfcn.h>
#include <unistd.h>

#include <map>
#include <string>
#include <thread>

constexpr int ROUNDS = 200, WIDE = 512;
constexpr size_t BYTES = 4 << 20;
static int *data;
static char *pinned;
static bool mended;

extern "C" __global__ void tick(int *x) { *x += 1; }
extern "C" __global__ void tock(int *x) { *x += 2; }

// Only the first block takes the time, so the kernel lasts as long with any grid.
extern "C" __global__ void spin(long long ticks) {
  if (blockIdx.x == 0)
    for (long long start = clock64(); clock64() - start < ticks;) {}
}

static void launch_bound() {
  if (mended) return spin<<<WIDE, 1>>>(ROUNDS * 1000);
  // The simulated GPU competes with the host for a processor, so the host makes sure of being the slower.
  volatile int *ticks = (int *)pinned;
  for (int i = *ticks = 0; i < ROUNDS; i++, usleep(200)) {
    tick<<<1, 1>>>((int *)pinned);  // @launch_bound
    while (*ticks == i) usleep(50);
  }
}

static void host_stall() {
  if (mended) return usleep(200000), spin<<<WIDE, 1>>>(20 * 1000);
  for (int i = 0; i < 20; i++, usleep(10000)) spin<<<1, 1>>>(1000);  // @host_stall
}

static void wait_in_loop() {
  for (int i = 0; i < ROUNDS; i++) {
    tick<<<1, 1>>>(data);
    if (!mended) CHECK(hipStreamSynchronize(0));  // @wait_in_loop
  }
}

static void pageable_async_copy() {
  std::vector<char> pageable(BYTES);
  char *from = mended ? pinned : pageable.data();
  CHECK(hipMemcpyAsync(data, from, BYTES, hipMemcpyHostToDevice));  // @pageable_async_copy
  CHECK(hipDeviceSynchronize());
}

static void tiny_copies() {
  int step = mended ? ROUNDS : 1;
  for (int i = 0; i < ROUNDS; i += step)
    CHECK(hipMemcpyAsync(data + i, pinned, 4 * step, hipMemcpyHostToDevice));  // @tiny_copies
}

static void allocation_in_loop() {
  int *scratch;
  for (int i = 0; i < 30; i++) {
    if (!mended || i == 0) CHECK(hipMalloc(&scratch, BYTES));  // @allocation_in_loop
    tick<<<1, 1>>>(scratch);
    if (!mended) CHECK(hipFree(scratch));
  }
}

static void small_grid() {
  spin<<<mended ? WIDE : 1, 1>>>(1000000);  // @small_grid
}

static void dependencies() {
  hipStream_t blocking, left, right;
  hipEvent_t event;
  CHECK(hipStreamCreate(&blocking));
  CHECK(hipStreamCreateWithFlags(&left, hipStreamNonBlocking));
  CHECK(hipStreamCreateWithFlags(&right, hipStreamNonBlocking));
  CHECK(hipEventCreate(&event));
  tick<<<1, 1>>>(data);
  tick<<<1, 1, 0, blocking>>>(data);
  // It has to outlast the next launch, for which HIP may first make a queue.
  spin<<<1, 1, 0, left>>>(500000000);
  CHECK(hipEventRecord(event, left));
  tick<<<1, 1, 0, right>>>(data + 1);
  CHECK(hipStreamWaitEvent(right, event, 0));
  tick<<<1, 1, 0, right>>>(data + 1);
  CHECK(hipStreamSynchronize(right));
  tick<<<1, 1>>>(data);
}

static void graph() {
  auto push = (int (*)(const char *))dlsym(RTLD_DEFAULT, "roctxRangePushA");
  auto pop = (int (*)())dlsym(RTLD_DEFAULT, "roctxRangePop");
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t executable;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  push("forward");
  tick<<<1, 1, 0, stream>>>(data);  // @captured_first
  pop();
  tock<<<1, 1, 0, stream>>>(data);  // @captured_second
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 3; i++) {
    push("step");
    CHECK(hipGraphLaunch(executable, stream));
    pop();
  }
}

static void changes() {
  spin<<<1, 1>>>(mended ? 100000 : 50000000);
  mended ? tock<<<1, 1>>>(data) : tick<<<1, 1>>>(data);
}

__attribute__((always_inline)) inline void inlined(int *x) {
  tick<<<1, 1>>>(x);  // @inlined
}

namespace app {
__attribute__((noinline)) void called_back() {
  inlined(data);  // @called_back
  CHECK(hipDeviceSynchronize());
}
}

// `relay` is in the library that the environment has preloaded.
static void stacks() {
  auto relay = (void (*)(void (*)()))dlsym(RTLD_DEFAULT, "relay");
  for (int i = 0; i < 3; i++) relay(app::called_back);  // @stacks
  for (int i = 0; i < 2; i++) std::thread([] { CHECK(hipMemset(data, 0, 4)); }).join();  // @thread
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
  std::map<std::string, void (*)()> cases = {
      CASE(launch_bound), CASE(wait_in_loop), CASE(pageable_async_copy), CASE(tiny_copies), CASE(allocation_in_loop),
      CASE(small_grid),   CASE(dependencies), CASE(changes),             CASE(stacks),      CASE(host_stall),
      CASE(graph)};
  mended = argc > 2;
  CHECK(hipMalloc(&data, BYTES));  // @leak
  CHECK(hipHostMalloc(&pinned, BYTES));
  cases.at(argv[1])();  // @main
  CHECK(hipDeviceSynchronize());
  puts("ok");
}
