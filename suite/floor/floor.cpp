// The least that any tracer built on CUPTI can cost: it has the GPU's work timed, counts the kernels, and keeps nothing.
// The driver loads it through CUDA_INJECTION64_PATH. At exit it prints floor_kernels=N.
#include <cupti.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace {

constexpr size_t BUFFER_BYTES = 4 << 20;
std::atomic<unsigned long> kernels;

void requested(uint8_t **buffer, size_t *bytes, size_t *most_records) {
  *buffer = static_cast<uint8_t *>(malloc(BUFFER_BYTES));
  *bytes = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

void completed(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid) {
  for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, valid, &record) == CUPTI_SUCCESS;)
    kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  free(buffer);
}

void finish() {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  printf("floor_kernels=%lu\n", kernels.load());
  fflush(stdout);
}

}  // namespace

extern "C" int InitializeInjection() {
  if (cuptiActivityRegisterCallbacks(requested, completed) != CUPTI_SUCCESS) return 0;
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
    if (cuptiActivityEnable(kind) != CUPTI_SUCCESS) return 0;
  return atexit(finish) == 0;
}
