// A program that does not link to HIP. It loads argv[1] privately, as Python loads an extension, and runs its main.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#define EXPECT(condition) \
  if (!(condition)) return printf("line %d: not %s\n", __LINE__, #condition), 1

int main(int argc, char **argv) {
  EXPECT(!dlerror());
  EXPECT(!dlsym(RTLD_DEFAULT, "hipMalloc") && dlerror());
  EXPECT(!dlsym(dlopen(NULL, RTLD_NOW), "hipMalloc") && dlerror());
  // The library that comes next after this program defines it, and passes the call on to the one after that.
  pid_t (*next)(void) = (pid_t(*)(void))dlsym(RTLD_NEXT, "getppid");
  EXPECT(next && next() < 0 && !dlerror());
  if (argc == 1) return puts("ok"), 0;

  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  EXPECT(library);
  return ((int (*)(int, char **))dlsym(library, "main"))(argc - 1, argv + 1);
}
