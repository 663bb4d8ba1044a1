// A stand-in for libhipfile, of which no header is at hand.
#include <fcntl.h>
#include <unistd.h>

#include "gpu.h"

using namespace standin;
using std::to_string;

extern "C" {

struct FileStatus {
  int own, hip;
};

struct FileDescriptor {
  int type;
  union {
    int fd;
    void *other;
  } handle;
  const void *operations;
};

FileStatus hipFileHandleRegister(intptr_t *handle, FileDescriptor *descriptor) {
  log("hipFileHandleRegister");
  // The real library copes with ranges that are not whole blocks; a handle without O_DIRECT does the same here.
  *handle = open(("/proc/self/fd/" + to_string(descriptor->handle.fd)).c_str(),
                 fcntl(descriptor->handle.fd, F_GETFL) & O_ACCMODE);
  return {descriptor->type == 1 && *handle >= 0 && (fcntl(descriptor->handle.fd, F_GETFL) & O_DIRECT) != 0 ? 0 : 5022,
          0};
}

void hipFileHandleDeregister(intptr_t handle) { close(static_cast<int>(handle)); }

FileStatus hipFileBufRegister(const void *buffer, size_t bytes, int flags) {
  log("hipFileBufRegister");
  int owner = 0;
  return {find_owner(buffer, bytes, &owner) && owner == current_device && flags == 0 ? 0 : 5022, 0};
}

FileStatus hipFileBufDeregister(const void *) { return {0, 0}; }

ssize_t hipFileRead(intptr_t handle, char *buffer, size_t bytes, off_t file_offset, off_t buffer_offset) {
  return pread(static_cast<int>(handle), buffer + buffer_offset, bytes, file_offset);
}

ssize_t hipFileWrite(intptr_t handle, const char *buffer, size_t bytes, off_t file_offset, off_t buffer_offset) {
  return pwrite(static_cast<int>(handle), buffer + buffer_offset, bytes, file_offset);
}
}
