// Five programs, which launch 1 to 5 kernels, one after another: a fork that ends by _exit, a spawned
// child, a fork before and after its exec, and the parent. A last fork does nothing.
#include "support.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static void work(int launches) {
  int *x = filled(0);
  for (int i = 0; i < launches; i++) add<<<ALL>>>(x, 1);
  EXPECT(holds(x, launches));
}

static void reap() {
  int status;
  EXPECT(wait(&status) > 0 && status == 0);
}

int main(int argc, char **argv) {
  if (argc > 1) return work(atoi(argv[1])), 0;
  if (fork() == 0) work(1), _exit(0);
  reap();

  char *two[] = {argv[0], (char *)"2", nullptr}, *four[] = {argv[0], (char *)"4", nullptr};
  pid_t spawned;
  OK(posix_spawn(&spawned, argv[0], nullptr, nullptr, two, environ));
  reap();

  if (fork() == 0) work(3), execv(argv[0], four), _exit(1);
  reap();

  work(5);
  if (fork() == 0) _exit(0);
  reap();
}
