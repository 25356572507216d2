// The least that any tracer built on CUPTI can cost: it has the GPU's work timed, counts the kernels, and keeps nothing.
// The driver loads it through CUDA_INJECTION64_PATH. At exit it prints floor_kernels=N and floor_calls=N.
//
// FLOOR_TAKES says what it asks of CUPTI: "records" of the GPU's work, "calls" back around each launch, or both.
#include <cupti.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace {

constexpr size_t BUFFER_BYTES = 4 << 20;
std::atomic<unsigned long> kernels, calls;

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

// An atomic addition would wait for the driver's writes to the GPU, and one thread launches at a time.
void called(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {
  calls.store(calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void finish() {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  printf("floor_kernels=%lu floor_calls=%lu\n", kernels.load(), calls.load() / 2);
  fflush(stdout);
}

bool take_records() {
  if (cuptiActivityRegisterCallbacks(requested, completed) != CUPTI_SUCCESS) return false;
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
    if (cuptiActivityEnable(kind) != CUPTI_SUCCESS) return false;
  return true;
}

bool take_calls() {
  CUpti_SubscriberHandle subscriber;
  if (cuptiSubscribe(&subscriber, called, nullptr) != CUPTI_SUCCESS) return false;
  for (auto id : {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx})
    if (cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id) != CUPTI_SUCCESS) return false;
  return true;
}

}  // namespace

extern "C" int InitializeInjection() {
  const char *takes = getenv("FLOOR_TAKES");
  if (!takes || (strstr(takes, "calls") && !take_calls()) || (strstr(takes, "records") && !take_records())) return 0;
  return atexit(finish) == 0;
}
