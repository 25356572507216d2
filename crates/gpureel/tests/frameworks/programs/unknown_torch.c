// As a library, it has PyTorch's symbols and none of its layouts. As a program, it loads that twice, as Python would.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LIBRARY
#define NEVER_CALLED(name) void name(void) { abort(); }
#ifdef MINOR
uint64_t aoti_torch_abi_version(void) { return 2ull << 56 | (uint64_t)MINOR << 48; }
#endif
char _ZN3c1019UndefinedTensorImpl10_singletonE[256];
void _ZN2at14RecordFunctionC1ENS_11RecordScopeE(void) {}
void _ZN2at14RecordFunctionD1Ev(void) {}
uint64_t _ZN2at14RecordFunction15currentThreadIdEv(void) { return 1; }
NEVER_CALLED(_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE)
NEVER_CALLED(_ZN2at14removeCallbackEm)
NEVER_CALLED(_ZNK2at14RecordFunction4nameEv)
NEVER_CALLED(_ZNK2at14RecordFunction7isAsyncEv)
NEVER_CALLED(_ZN2at15sequence_number4peekEv)
int PyInit__C(void) { return 7; }
#else
int main(int argc, char **argv) {
  for (int i = 0; i < 2; i++) {
    int (*start)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "PyInit__C");
    printf("%d %s\n", start(), dlerror() ? "error" : "fine");
  }
}
#endif
