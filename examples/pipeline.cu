// A pipeline over two devices. One squares a batch while the other finishes the batch before it; only
// events keep their two streams in order.
#include "gpu.h"

constexpr int BATCHES = 4, BATCH = 8192, COUNT = BATCHES * BATCH;
constexpr size_t BATCH_BYTES = BATCH * sizeof(int);
constexpr int SKIPPED = 77;

__global__ void square(int *values) {
  int i = thread_index();
  values[i] *= values[i];
}

__global__ void offset(int *values, int by) { values[thread_index()] += by; }

struct Stage {
  GPU(Stream_t) stream;
  int *values;

  explicit Stage(int device) {
    CHECK(GPU(SetDevice)(device));
    CHECK(GPU(StreamCreate)(&stream));
    values = allocate<int>(COUNT);
  }

  ~Stage() {
    CHECK(GPU(Free)(values));
    CHECK(GPU(StreamDestroy)(stream));
  }
};

int main() {
  int devices;
  CHECK(GPU(GetDeviceCount)(&devices));
  if (devices < 2) {
    printf("pipeline: needs two devices, and found %d\n", devices);
    return SKIPPED;
  }

  Stage first(0), second(1);
  int *input, *output;
  CHECK(gpuPinnedMalloc(&input, COUNT * sizeof(int)));
  CHECK(gpuPinnedMalloc(&output, COUNT * sizeof(int)));
  std::vector<int> expected(COUNT);
  for (int i = 0; i < COUNT; i++) {
    input[i] = i % 1000;
    expected[i] = input[i] * input[i] + i / BATCH;
  }

  GPU(Event_t) handed_over[BATCHES];
  for (int batch = 0; batch < BATCHES; batch++) {
    int start = batch * BATCH;
    int *here = first.values + start, *there = second.values + start;

    CHECK(GPU(SetDevice)(0));
    CHECK(GPU(MemcpyAsync)(here, input + start, BATCH_BYTES, GPU(MemcpyHostToDevice), first.stream));
    square<<<BATCH / BLOCK, BLOCK, 0, first.stream>>>(here);
    CHECK(GPU(MemcpyPeerAsync)(there, 1, here, 0, BATCH_BYTES, first.stream));
    CHECK(GPU(EventCreate)(&handed_over[batch]));
    CHECK(GPU(EventRecord)(handed_over[batch], first.stream));

    CHECK(GPU(SetDevice)(1));
    CHECK(GPU(StreamWaitEvent)(second.stream, handed_over[batch], 0));
    offset<<<BATCH / BLOCK, BLOCK, 0, second.stream>>>(there, batch);
    CHECK(GPU(MemcpyAsync)(output + start, there, BATCH_BYTES, GPU(MemcpyDeviceToHost), second.stream));
  }
  CHECK(GPU(StreamSynchronize)(second.stream));
  std::vector<int> found(output, output + COUNT);

  for (auto event : handed_over) CHECK(GPU(EventDestroy)(event));
  for (int *buffer : {input, output}) CHECK(gpuPinnedFree(buffer));
  return verdict("pipeline", found, expected);
}
