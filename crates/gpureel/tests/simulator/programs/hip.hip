// One behaviour of the simulated GPU in each function, as HIP shows it: `hip NAME` prints "ok" or fails.
// They share a file because each compilation takes seconds.
#include "gpu.h"

#include <chrono>
#include <cstring>
#include <map>
#include <string>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#define EXPECT(condition) \
  if (!(condition)) fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), exit(1)

constexpr int COUNT = 1024;
constexpr size_t BYTES = COUNT * sizeof(int), MEBIBYTE = 1 << 20;

__global__ void increment(int *values) { values[thread_index()]++; }

static void launch_increment(int *values, hipStream_t stream = nullptr) {
  increment<<<COUNT / BLOCK, BLOCK, 0, stream>>>(values);
}

static int *filled(int value) { return upload(std::vector<int>(COUNT, value)); }

static bool holds(const int *device, int value) { return download(device, COUNT) == std::vector<int>(COUNT, value); }

static double milliseconds() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static void describe() {
  int devices;
  hipDeviceProp_t properties;
  CHECK(hipGetDeviceCount(&devices));
  CHECK(hipGetDeviceProperties(&properties, devices - 1));
  printf("%d of %s, %s, %zu GiB\n", devices, properties.gcnArchName, properties.name, properties.totalGlobalMem >> 30);
}

// A buffer goes round the devices, and each adds one. Then the last adds one to the first's, from afar.
static void peers() {
  int devices, *first = filled(0), *last = first;
  CHECK(hipGetDeviceCount(&devices));
  for (int device = 1; device < devices; device++) {
    CHECK(hipSetDevice(device));
    int *next = allocate<int>(COUNT);
    CHECK(hipMemcpyPeer(next, device, last, device - 1, BYTES));
    launch_increment(last = next);
    CHECK(hipDeviceSynchronize());
  }
  EXPECT(holds(last, devices - 1));
  CHECK(hipDeviceEnablePeerAccess(0, 0));
  launch_increment(first);
  CHECK(hipDeviceSynchronize());
  EXPECT(holds(first, 1));
}

static void stranger() {
  int *first = allocate<int>(MEBIBYTE);
  CHECK(hipSetDevice(1));
  launch_increment(first);
  CHECK(hipDeviceSynchronize());
}

// It is large, because the runtime keeps small blocks mapped for the next allocation.
static void freed() {
  int *values = allocate<int>(16 * MEBIBYTE);
  launch_increment(values);
  CHECK(hipFree(values));
  launch_increment(values);
  CHECK(hipDeviceSynchronize());
}

static void unpinned() {
  static int values[COUNT];
  launch_increment(values);
  CHECK(hipDeviceSynchronize());
}

static void registered() {
  std::vector<int> values(COUNT, 4);
  int *alias;
  CHECK(hipHostRegister(values.data(), BYTES, hipHostRegisterMapped));
  CHECK(hipHostGetDevicePointer((void **)&alias, values.data(), 0));
  launch_increment(alias);
  CHECK(hipDeviceSynchronize());
  CHECK(hipHostUnregister(values.data()));
  EXPECT(values == std::vector<int>(COUNT, 5));
}

static void exhaustion() {
  void *first, *second;
  CHECK(hipMalloc(&first, 10240 * MEBIBYTE));
  EXPECT(hipMalloc(&second, 10240 * MEBIBYTE) == hipErrorOutOfMemory);
  CHECK(hipFree(first));
  CHECK(hipMalloc(&second, 10240 * MEBIBYTE));
}

// Part of an image goes to the device and back, with another pitch in each of the three places.
static void rectangles() {
  constexpr int FROM = 256, BACK = 320, ROWS = 40;
  unsigned char *from, *back, *device;
  size_t pitch;
  CHECK(hipHostMalloc(&from, FROM * ROWS));
  CHECK(hipHostMalloc(&back, BACK * ROWS));
  CHECK(hipMallocPitch((void **)&device, &pitch, 400, ROWS));
  for (int i = 0; i < FROM * ROWS; i++) from[i] = 1 + i % 251;
  for (int width : {208, 101}) {
    memset(back, 0, BACK * ROWS);
    CHECK(hipMemcpy2D(device + 16, pitch, from + 4, FROM, width, ROWS, hipMemcpyHostToDevice));
    CHECK(hipMemcpy2D(back + 8, BACK, device + 16, pitch, width, ROWS, hipMemcpyDeviceToHost));
    for (int row = 0; row < ROWS; row++)
      for (int x = -8; x < BACK - 8; x++)
        EXPECT(back[row * BACK + 8 + x] == (x >= 0 && x < width ? from[row * FROM + 4 + x] : 0));
  }
}

__global__ void hold(volatile int *flags) {
  flags[0] = 1;
  while (!flags[1]) {}
}

// The host's clock bounds the kernel's time from both sides.
static void timing() {
  int *pinned;
  CHECK(hipHostMalloc(&pinned, BYTES, hipHostMallocCoherent));
  volatile int *flags = pinned;
  flags[0] = flags[1] = 0;
  hipEvent_t start, stop;
  CHECK(hipEventCreate(&start));
  CHECK(hipEventCreate(&stop));
  launch_increment(filled(0));

  double before = milliseconds();
  CHECK(hipEventRecord(start));
  hold<<<1, 1>>>(flags);
  CHECK(hipEventRecord(stop));
  while (!flags[0]) usleep(100);
  usleep(50000);
  EXPECT(hipEventQuery(stop) == hipErrorNotReady);
  flags[1] = 1;
  CHECK(hipEventSynchronize(stop));
  double outside = milliseconds() - before;
  float elapsed;
  CHECK(hipEventElapsedTime(&elapsed, start, stop));
  EXPECT(elapsed >= 49.9 && elapsed <= outside + 0.1);
}

static void idle() {
  int *values = filled(0);
  hipStream_t streams[4];
  for (hipStream_t &stream : streams) {
    CHECK(hipStreamCreate(&stream));
    launch_increment(values, stream);
    CHECK(hipStreamSynchronize(stream));
  }
  clock_t before = clock();
  usleep(500000);
  double share = double(clock() - before) / CLOCKS_PER_SEC / 0.5;
  fprintf(stderr, "%.3f of a core\n", share);
  EXPECT(share < 0.15);
  launch_increment(values);
  EXPECT(holds(values, 5));
}

static void expect_success(pid_t child) {
  int status;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

// A child from before the first call has a GPU of its own. One from after leaves the parent's alone.
static void forks() {
  pid_t early = fork();
  int *values = filled(early ? 10 : 20);
  launch_increment(values);
  if (!early) _exit(!holds(values, 21));
  expect_success(early);

  for (int round = 0; round < 10; round++) {
    launch_increment(values);
    pid_t late = fork();
    if (!late) execl("/bin/true", "true", nullptr), _exit(1);
    expect_success(late);
  }
  EXPECT(holds(values, 21));
}

static void graph() {
  int *values = filled(0);
  hipStream_t stream;
  hipGraph_t recorded;
  hipGraphExec_t runnable;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int node = 0; node < 3; node++) launch_increment(values, stream);
  CHECK(hipStreamEndCapture(stream, &recorded));
  CHECK(hipGraphInstantiate(&runnable, recorded, nullptr, nullptr, 0));
  for (int round = 0; round < 4; round++) CHECK(hipGraphLaunch(runnable, stream));
  CHECK(hipStreamSynchronize(stream));
  EXPECT(holds(values, 12));
}

// More than a queue's ring holds.
__global__ void count(int *total) { ++*total; }
static void wraps() {
  int *total = filled(0);
  for (int launch = 0; launch < 40000; launch++) count<<<1, 1>>>(total);
  EXPECT(download(total, 1)[0] == 40000);
}

// The queues' threads start from this one, and must not take after it.
__global__ void halve(float *value) { *value *= 0.5f; }
static void flush_to_zero() {
  _mm_setcsr(_mm_getcsr() | 0x8040);
  int *bits = filled(0x00800000);
  halve<<<1, 1>>>((float *)bits);
  EXPECT(download(bits, 1)[0] == 0x00400000);
}

__global__ void greet(int number) { printf("the device says %d\n", number); }
static void prints() {
  greet<<<1, 1>>>(42);
  CHECK(hipDeviceSynchronize());
}

__global__ void give_up() { __builtin_trap(); }
static void trap() {
  give_up<<<1, 1>>>();
  CHECK(hipDeviceSynchronize());
}

__global__ void nonsense() { asm volatile(".long 0xbfff0000"); }
static void unknown_instruction() {
  nonsense<<<1, 1>>>();
  CHECK(hipDeviceSynchronize());
}

#if HIP_VERSION_MAJOR >= 6
// Maps one allocation twice, end to end, and gives the address and the size of one mapping.
static std::pair<char *, size_t> mapped_twice(hipMemAccessFlags access) {
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemAccessDesc description{properties.location, access};
  hipMemGenericAllocationHandle_t memory;
  size_t bytes = 2 * MEBIBYTE;
  char *start;
  CHECK(hipMemAddressReserve((void **)&start, 2 * bytes, 0, nullptr, 0));
  CHECK(hipMemCreate(&memory, bytes, &properties, 0));
  for (char *address : {start, start + bytes}) {
    CHECK(hipMemMap(address, bytes, 0, memory, 0));
    CHECK(hipMemSetAccess(address, bytes, &description, 1));
  }
  return {start, bytes};
}

static void virtual_memory() {
  auto [start, bytes] = mapped_twice(hipMemAccessFlagsProtReadWrite);
  CHECK(hipMemset(start, 0, BYTES));
  launch_increment((int *)start);
  launch_increment((int *)(start + bytes));
  EXPECT(holds((int *)start, 2));
  CHECK(hipMemUnmap(start, bytes));
  EXPECT(holds((int *)(start + bytes), 2));
  // ROCr 6.4 crashes at exit if anything is still mapped.
  CHECK(hipMemUnmap(start + bytes, bytes));
}

static void read_only() {
  launch_increment((int *)mapped_twice(hipMemAccessFlagsProtRead).first);
  CHECK(hipDeviceSynchronize());
}
#endif

int main(int, char **argv) {
#define CASE(name) {#name, name}
  std::map<std::string, void (*)()> cases{
      CASE(describe), CASE(peers), CASE(stranger), CASE(freed), CASE(unpinned), CASE(registered),
      CASE(exhaustion), CASE(rectangles), CASE(timing), CASE(idle), CASE(forks), CASE(graph), CASE(wraps),
      CASE(flush_to_zero), CASE(prints), CASE(trap), CASE(unknown_instruction),
#if HIP_VERSION_MAJOR >= 6
      CASE(virtual_memory), CASE(read_only),
#endif
  };
  cases.at(argv[1])();
  puts("ok");
}
