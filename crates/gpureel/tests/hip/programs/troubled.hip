// Cases in which something goes wrong around the GPU's work, chosen by the first argument. Each that lives to its end
// prints "ok" if its result is right.
#include "gpu.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <random>
#include <string>
#include <thread>

#define EXPECT(condition) \
  if (!(condition)) printf("line %d: not %s\n", __LINE__, #condition), exit(1)

static int *count;

extern "C" __global__ void tick(int *count) { atomicAdd(count, 1); }

static void launch(int times) {
  for (int i = 0; i < times; i++) tick<<<1, 1>>>(count);
}

static void expect_count(int expected) {
  int found;
  CHECK(hipMemcpy(&found, count, sizeof found, hipMemcpyDeviceToHost));
  EXPECT(found == expected);
}

static void end_by(std::string way) {
  if (way == "kill") kill(getpid(), SIGKILL);
  if (way == "segv") *(volatile int *)16 = 0;
  if (way == "abort") abort();
  if (way == "_exit") _exit(3);
  // As a terminal does: to the whole foreground group, which the test has made for this command.
  if (way == "interrupt") kill(0, SIGINT);
}

// Makes calls until another thread ends the process. The file counts those that have returned.
static void ending(std::string way, int microseconds, const char *path) {
  prctl(PR_SET_DUMPABLE, 0);
  signal(SIGINT, SIG_DFL);
  int file = open(path, O_RDWR | O_CREAT, 0600);
  EXPECT(ftruncate(file, sizeof(long)) == 0);
  auto *returned = (volatile long *)mmap(nullptr, sizeof(long), PROT_WRITE, MAP_SHARED, file, 0);
  // Fewer than a ring holds, so that a starved recorder cannot make a trace drop any.
  for (long calls = 0; calls < 20000; *returned = ++calls) {
    int value;
    if (calls % 16 == 15) {
      CHECK(hipMemcpy(&value, count, sizeof value, hipMemcpyDeviceToHost));
    } else {
      launch(1);
    }
    if (calls == 0) std::thread([=] { usleep(microseconds), end_by(way); }).detach();
  }
  for (;;) pause();
}

// Launches once, says "ready", waits for a line, and launches more.
static void paused(int launches) {
  launch(1);
  expect_count(1);
  puts("ready"), fflush(stdout), getchar();
  launch(launches);
  expect_count(1 + launches);
}

// Uploads megabytes that do not compress.
static void noisy(int megabytes) {
  std::mt19937 random;
  std::vector<unsigned> host(1 << 18), back(host.size());
  void *device;
  CHECK(hipMalloc(&device, 1 << 20));
  for (int i = 0; i < megabytes; i++) {
    for (unsigned &word : host) word = random();
    CHECK(hipMemcpy(device, host.data(), 1 << 20, hipMemcpyHostToDevice));
    launch(1);
  }
  CHECK(hipMemcpy(back.data(), device, 1 << 20, hipMemcpyDeviceToHost));
  EXPECT(back == host);
  expect_count(megabytes);
}

// Each round has this many threads alive at once, each of which launches once.
static void threads(int rounds, int together) {
  for (int round = 0; round < rounds; round++) {
    pthread_barrier_t all;
    pthread_barrier_init(&all, nullptr, together);
    std::vector<std::thread> threads;
    for (int i = 0; i < together; i++) threads.emplace_back([&] { launch(1), pthread_barrier_wait(&all); });
    for (auto &thread : threads) thread.join();
  }
  expect_count(rounds * together);
}

// Children that cannot use their parent's GPU, as data loaders are, while another thread is in the middle of calls.
static void forks(int children) {
  std::thread busy([=] { launch(20 * children); });
  for (int i = 0; i < children; i++) {
    int status, child = fork();
    if (child == 0 && i % 2) _exit(0);
    if (child == 0) execl("/bin/true", "true", nullptr), _exit(1);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  }
  busy.join();
  expect_count(20 * children);
}

int main(int argc, char **argv) {
  std::string name = argv[1];
  count = upload(std::vector<int>(1));
  if (name == "ending") ending(argv[2], atoi(argv[3]), argv[4]);
  else if (name == "paused") paused(atoi(argv[2]));
  else if (name == "noisy") noisy(atoi(argv[2]));
  else if (name == "threads") threads(atoi(argv[2]), atoi(argv[3]));
  else if (name == "forks") forks(atoi(argv[2]));
  else if (name == "exec") launch(2), expect_count(2), execv(argv[0], (argv[1] = argv[0], argv + 1));
  else return 2;
  puts("ok");
}
