// One all-reduce by RCCL between two GPUs: of one process or, with the argument `processes`, of one process each.
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>

#include <arpa/inet.h>
#include <cstdio>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#define CHECK(call) \
  if (int status = (call)) printf("line %d: status %d\n", __LINE__, status), exit(1)

// Debian's RCCL calls these, which glibc has only from 2.42.
extern "C" const char *__inet_ntop_chk(int family, const void *address, char *text, socklen_t bytes, size_t) {
  return inet_ntop(family, address, text, bytes);
}
extern "C" int __inet_pton_chk(int family, const char *text, void *address, size_t) { return inet_pton(family, text, address); }

constexpr int RANKS = 2, COUNT = 1024;

// A rank's GPU has the rank's number.
static void all_reduce(const std::vector<int> &ranks, ncclUniqueId id) {
  ncclComm_t communicators[RANKS];
  hipStream_t streams[RANKS];
  float *buffers[RANKS];
  std::vector<float> values(COUNT);
  for (int rank : ranks) {
    for (int i = 0; i < COUNT; i++) values[i] = i * (rank + 1);
    CHECK(hipSetDevice(rank));
    CHECK(hipStreamCreate(&streams[rank]));
    CHECK(hipMalloc(&buffers[rank], sizeof(float) * COUNT));
    CHECK(hipMemcpy(buffers[rank], values.data(), sizeof(float) * COUNT, hipMemcpyHostToDevice));
  }
  CHECK(ncclGroupStart());
  for (int rank : ranks) {
    CHECK(hipSetDevice(rank));
    CHECK(ncclCommInitRank(&communicators[rank], RANKS, id, rank));
  }
  CHECK(ncclGroupEnd());

  CHECK(ncclGroupStart());
  for (int rank : ranks)
    CHECK(ncclAllReduce(buffers[rank], buffers[rank], COUNT, ncclFloat, ncclSum, communicators[rank], streams[rank]));
  CHECK(ncclGroupEnd());
  for (int rank : ranks) {
    CHECK(hipSetDevice(rank));
    CHECK(hipStreamSynchronize(streams[rank]));
    CHECK(hipMemcpy(values.data(), buffers[rank], sizeof(float) * COUNT, hipMemcpyDeviceToHost));
    for (int i = 0; i < COUNT; i++) CHECK(values[i] != 3 * i);
  }
  for (int rank : ranks) CHECK(ncclCommDestroy(communicators[rank]));
}

int main(int argc, char **) {
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_RAS_ENABLE", "0", 1);
  ncclUniqueId id;
  if (argc == 1) {
    CHECK(ncclGetUniqueId(&id));
    all_reduce({0, 1}, id);
    return puts("ok"), 0;
  }

  // The simulated GPUs of two processes share no memory, so the data goes through the host's.
  setenv("NCCL_P2P_DISABLE", "1", 0);
  int ends[2], child_status;
  CHECK(pipe(ends));
  if (!fork()) {
    close(ends[1]);
    CHECK(read(ends[0], &id, sizeof id) != sizeof id);
    all_reduce({1}, id);
    return 0;
  }
  CHECK(ncclGetUniqueId(&id));
  CHECK(write(ends[1], &id, sizeof id) != sizeof id);
  all_reduce({0}, id);
  CHECK(wait(&child_status) < 0 || child_status);
  puts("ok");
}
