// Launches until another thread sends SIGKILL, after argv[2] microseconds. The file argv[1] counts the
// launch calls that have returned.
#include "support.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

int main(int, char **argv) {
  int file = open(argv[1], O_RDWR | O_CREAT, 0600), *x = filled(0);
  OK(ftruncate(file, sizeof(long)));
  auto *returned = (volatile long *)mmap(nullptr, sizeof(long), PROT_WRITE, MAP_SHARED, file, 0);
  for (long launches = 1;; launches++) {
    add<<<1, 1>>>(x, 1);
    *returned = launches;
    if (launches == 1) std::thread([=] { usleep(atoi(argv[2])), kill(getpid(), SIGKILL); }).detach();
  }
}
