// For LD_PRELOAD: a process reads the file that STANDIN_STATUS names in place of /proc/self/status. So a test decides
// which NUMA nodes its cpuset allows, whatever the host has.
#include <cstdlib>
#include <cstring>
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int open64(const char *path, int flags, unsigned mode) {
  const char *status = getenv("STANDIN_STATUS");
  const bool is_replaced = status != nullptr && strcmp(path, "/proc/self/status") == 0;
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, is_replaced ? status : path, flags, mode));
}
