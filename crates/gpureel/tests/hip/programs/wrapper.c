// Negates getppid. If RTLD_NEXT were taken from any earlier library, it would find this function again.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

pid_t getppid(void) {
  pid_t (*next)(void) = (pid_t(*)(void))dlsym(RTLD_NEXT, "getppid");
  return next == getppid ? 0 : -1 - next();
}
