// What HIP does not show of the simulated GPU, through HSA and the KFD: `hsa NAME` prints "ok" or fails.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dirent.h>
#include <fcntl.h>
#include <map>
#include <string>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#define EXPECT(condition) \
  if (!(condition)) fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), exit(1)
#define CHECK(call) EXPECT((call) == HSA_STATUS_SUCCESS)

static hsa_agent_t cpu, gpu;

static void start() {
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(
      [](hsa_agent_t agent, void *) {
        hsa_device_type_t type;
        hsa_status_t status = hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
        (type == HSA_DEVICE_TYPE_GPU ? gpu : cpu) = agent;
        return status;
      },
      nullptr));
}

static hsa_queue_t *new_queue() {
  hsa_queue_t *queue;
  CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX, UINT32_MAX, &queue));
  return queue;
}

static hsa_signal_t new_signal(hsa_signal_value_t value) {
  hsa_signal_t signal;
  CHECK(hsa_signal_create(value, 0, nullptr, &signal));
  return signal;
}

// Every packet here has a header, some words, and a completion signal, which this returns.
static hsa_signal_t submit(hsa_queue_t *queue, uint32_t header, std::vector<uint64_t> words) {
  hsa_signal_t done = new_signal(1);
  words.resize(6);
  words.push_back(done.handle);
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  uint64_t *packet = (uint64_t *)queue->base_address + 8 * (index % queue->size);
  memcpy(packet + 1, words.data(), 56);
  __atomic_store_n(packet, header, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
  return done;
}

static void await(hsa_signal_t signal) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
}

static bool stays_pending(hsa_signal_t signal) {
  usleep(20000);
  return hsa_signal_load_scacquire(signal) == 1;
}

static uint64_t now() {
  uint64_t time;
  CHECK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &time));
  return time;
}

static void barriers() {
  start();
  hsa_signal_t first = new_signal(1), second = new_signal(1), counter = new_signal(0x100);
  hsa_signal_t both = submit(new_queue(), HSA_PACKET_TYPE_BARRIER_AND, {first.handle, 0, second.handle});
  hsa_signal_t either = submit(new_queue(), HSA_PACKET_TYPE_BARRIER_OR, {first.handle, 0, second.handle});
  hsa_signal_t reached = submit(new_queue(), 2 << 16, {counter.handle, 5, 0xff, HSA_SIGNAL_CONDITION_GTE});
  EXPECT(stays_pending(either));
  hsa_signal_store_screlease(second, 0);
  await(either);
  EXPECT(stays_pending(both));
  hsa_signal_store_screlease(first, 0);
  await(both);
  EXPECT(stays_pending(reached));
  hsa_signal_add_screlease(counter, 5);
  await(reached);
}

// A packet's and a copy's times lie between the host's readings before and after.
static void timestamps() {
  start();
  constexpr uint64_t SLACK_NS = 20000;
  hsa_queue_t *queue = new_queue();
  CHECK(hsa_amd_profiling_set_profiler_enabled(queue, true));
  CHECK(hsa_amd_profiling_async_copy_enable(true));
  std::vector<char> from(1 << 20, 7), to(1 << 20);
  void *source, *target;
  CHECK(hsa_amd_memory_lock(from.data(), from.size(), &gpu, 1, &source));
  CHECK(hsa_amd_memory_lock(to.data(), to.size(), &gpu, 1, &target));

  uint64_t before = now();
  hsa_signal_t copied = new_signal(1), passed = submit(queue, HSA_PACKET_TYPE_BARRIER_AND, {});
  CHECK(hsa_amd_memory_async_copy(target, gpu, source, cpu, from.size(), 1, &passed, copied));
  await(copied);
  uint64_t after = now();

  hsa_amd_profiling_dispatch_time_t packet;
  hsa_amd_profiling_async_copy_time_t copy;
  CHECK(hsa_amd_profiling_get_dispatch_time(gpu, passed, &packet));
  CHECK(hsa_amd_profiling_get_async_copy_time(copied, &copy));
  EXPECT(to == from);
  EXPECT(before <= packet.start + SLACK_NS && packet.start <= packet.end && packet.end <= copy.start + SLACK_NS);
  EXPECT(copy.start < copy.end && copy.end <= after + SLACK_NS);
}

// A queue can be destroyed while it waits, and the runtime can be started again.
static void restarts() {
  for (int round = 0; round < 3; round++) {
    start();
    hsa_queue_t *queue = new_queue();
    await(submit(queue, HSA_PACKET_TYPE_BARRIER_AND, {}));
    EXPECT(stays_pending(submit(queue, HSA_PACKET_TYPE_BARRIER_AND, {new_signal(1).handle})));
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_shut_down());
  }
}

static void unknown_packet() {
  start();
  await(submit(new_queue(), 77, {}));
}

static void wild_signal() {
  start();
  await(submit(new_queue(), HSA_PACKET_TYPE_BARRIER_AND, {0x1234000}));
}

// The KFD's descriptor is good only in the process that opened it, and other descriptors are not the KFD's.
static void descriptors() {
  uint32_t version[2];
  const unsigned long get_version = _IOR('K', 1, version);
  int kfd = dup(open("/dev/kfd", O_RDWR));
  EXPECT(ioctl(kfd, get_version, version) == 0 && version[0] == 1);
  EXPECT(ioctl(kfd, get_version, nullptr) == -1 && errno == EFAULT);
  EXPECT(ioctl(kfd, _IO('K', 0x7f)) == -1 && errno == EINVAL);
  if (!fork()) {
    EXPECT(ioctl(kfd, get_version, version) == -1 && errno == EBADF);
    EXPECT(ioctl(open("/dev/kfd", O_RDWR), get_version, version) == 0);
    _exit(0);
  }
  int status;
  EXPECT(wait(&status) > 0 && status == 0);
  EXPECT(ioctl(kfd, get_version, version) == 0);
  dup2(open("/dev/null", O_RDWR), kfd);
  EXPECT(ioctl(kfd, get_version, version) == -1 && errno == ENOTTY);
}

// RCCL reads the topology by itself, and with other calls than ROCr's.
static void topology() {
  struct stat status;
  EXPECT(stat("/sys/class/kfd/kfd/topology/nodes/1/properties", &status) == 0 && S_ISREG(status.st_mode));
  EXPECT(stat("/sys/class/kfd/kfd/topology/nodes/1", &status) == 0 && S_ISDIR(status.st_mode));
  EXPECT(stat("/sys/class/kfd/kfd/topology/nodes/2", &status) == -1 && errno == ENOENT);
  EXPECT(stat("/dev/null", &status) == 0 && S_ISCHR(status.st_mode));
  EXPECT(readdir(opendir("/sys/class/kfd/kfd/topology/nodes/1/io_links/"))->d_type == DT_DIR);

  unsigned device_class = 0;
  const char *folder = realpath("/sys/class/pci_bus/0000:01/../../0000:01:00.0", nullptr);
  FILE *file = folder ? fopen((std::string(folder) + "/class").c_str(), "r") : nullptr;
  EXPECT(file && fscanf(file, "%x", &device_class) == 1 && device_class == 0x038000);
  char buffer[PATH_MAX];
  for (char *result : {buffer, (char *)nullptr}) EXPECT(realpath("/dev/../dev/null", result) == std::string("/dev/null"));
}

int main(int, char **argv) {
#define CASE(name) {#name, name}
  std::map<std::string, void (*)()> cases{
      CASE(barriers), CASE(timestamps), CASE(restarts), CASE(unknown_packet), CASE(wild_signal), CASE(descriptors),
      CASE(topology),
  };
  cases.at(argv[1])();
  puts("ok");
}
