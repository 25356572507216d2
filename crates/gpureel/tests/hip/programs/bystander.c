// Another tool's preloaded library. It stands in for the allocator and for a function of HIP's, and reports at exit.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_long allocations, copies;

void *__libc_malloc(size_t);

void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }

int hipMemcpy(void *to, const void *from, size_t bytes, int kind) {
  int (*next)(void *, const void *, size_t, int) = dlsym(RTLD_NEXT, "hipMemcpy");
  return copies++, next(to, from, bytes, kind);
}

__attribute__((destructor)) static void report(void) {
  if (copies && allocations) printf("bystander saw %ld copies\n", (long)copies);
}
