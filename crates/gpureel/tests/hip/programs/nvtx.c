// Every form of NVTX's ranges and marks, through NVIDIA's own header. It exits with 1 at a wrong level.
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static void *end(void *id) {
  nvtxRangeEnd(*(nvtxRangeId_t *)id);
  return 0;
}

int main(void) {
  nvtxEventAttributes_t plain = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE}, registered = plain;
  plain.messageType = NVTX_MESSAGE_TYPE_ASCII, plain.message.ascii = "described";
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library"), wide = nvtxDomainCreateW(L"wide library");
  registered.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  registered.message.registered = nvtxDomainRegisterStringA(domain, "registered");

  int wrong = nvtxRangePop() >= 0;
  wrong |= nvtxRangePushA("outer") != 0;
  nvtxRangeId_t id = nvtxRangeStartA("across threads");
  wrong |= nvtxRangePushW(L"d\u00e9j\u00e0") != 1;
  wrong |= nvtxDomainRangePushEx(domain, &registered) != 0;
  wrong |= nvtxRangePop() != 1;
  nvtxMarkA("mark");
  nvtxDomainMarkEx(wide, &plain);
  nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &plain));
  wrong |= nvtxDomainRangePop(domain) != 0;
  wrong |= nvtxRangePushEx(&plain) != 1 || nvtxRangePop() != 1 || nvtxRangePop() != 0;
  pthread_t other;
  pthread_create(&other, 0, end, &id);
  pthread_join(other, 0);
  return wrong;
}
