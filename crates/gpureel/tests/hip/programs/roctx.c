// As a library, stands for a ROCTx that counts its calls. As a program, finds that library's functions with dlsym.
#include <dlfcn.h>
#include <stdint.h>

#ifdef LIBRARY
int calls;
int roctxRangePushA(const char *name) { return 40 + calls++; }
int roctxRangePop(void) { return calls++; }
uint64_t roctxRangeStartA(const char *name) { return calls++, 77; }
void roctxRangeStop(uint64_t id) { calls += id == 77; }
void roctxMarkA(const char *name) { calls++; }
#else
int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
#define CALL(name, ...) ((uint64_t(*)())dlsym(library, #name))(__VA_ARGS__)
  int level = CALL(roctxRangePushA, "pushed");
  uint64_t id = CALL(roctxRangeStartA, "started");
  CALL(roctxMarkA, "mark");
  CALL(roctxRangePop);
  CALL(roctxRangeStop, id);
  return level != 40 || *(int *)dlsym(library, "calls") != 5 || dlsym(library, "roctxNothing");
}
#endif
