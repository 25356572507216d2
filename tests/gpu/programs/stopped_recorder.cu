// Launches 500 kernels while the recorder is stopped, so that a small ring must overflow.
#include "support.h"

#include <signal.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

struct Process {
  int pid = 0, parent = 0, session = 0;
  char state = 0;
};

static Process process_at(const std::filesystem::path &folder) {
  Process it;
  std::string stat;
  if (std::getline(std::ifstream(folder / "stat"), stat) && sscanf(stat.c_str(), "%d", &it.pid) == 1)
    sscanf(strrchr(stat.c_str(), ')'), ") %c %d %*d %d", &it.state, &it.parent, &it.session);
  return it;
}

// It is the other child of gpureel, and leads a session.
static int recorder() {
  for (auto &entry : std::filesystem::directory_iterator("/proc"))
    if (Process it = process_at(entry); it.parent == getppid() && it.session == it.pid && it.pid != getpid()) return it.pid;
  return 0;
}

int main() {
  int *x = filled(0), pid = recorder();
  add<<<ALL>>>(x, 1);
  EXPECT(pid > 0 && kill(pid, SIGSTOP) == 0);
  for (auto &thread : std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/task"))
    while (!strchr("TZ", process_at(thread).state)) usleep(100);
  for (int i = 0; i < 500; i++) add<<<ALL>>>(x, 1);
  kill(pid, SIGCONT);
  EXPECT(holds(x, 501));
}
