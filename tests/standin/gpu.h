// GPUs made of host memory and threads, behind the HIP and CUDA stand-ins. They test loading, argument packing, index
// arithmetic and the order of calls; they say nothing of a real GPU's speed or coherence.
//
// STANDIN_GPUS, STANDIN_ARCH and STANDIN_CLOCK_KHZ describe the machine, and STANDIN_MEMORY is the size that HIP
// states. STANDIN_LOG names a file that lists notable calls, and STANDIN_TALLY one that lists all.
// STANDIN_FAULT is `corrupt`, `skip`, `skip-one`, `block`, `hang` or `crash`, and strikes transfers on GPU 0; or
// `unseen`, under which GPU 0 neither sees a pingpong's flags nor shows its own.
// defect.h has STANDIN_DEFECT and STANDIN_CALL_US. STANDIN_LACKS is `pool` or `prefetch`.
// A file beside the libraries that has the name of a variable overrides it, so that two installations can differ.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "queue.h"

namespace standin {

constexpr int kCus = 2, kXccs = 2, kSharedBytes = 8192, kHost = -1;
constexpr size_t kMemoryBytes = size_t{1} << 30;
// The part of it that the driver keeps for itself.
constexpr size_t kReservedBytes = size_t{64} << 20;

struct Module;
struct Function;

struct Copy {
  void *to;
  const void *from;
  size_t bytes;
};

enum class Origin : uint8_t { Allocated, Registered, Imported, Fabric };

struct Block {
  uintptr_t start, end;
  int owner;
  bool is_managed;
  Origin origin;
  // For memory on a fabric, a bit for each GPU.
  unsigned admitted = 0;
};

// Whether another process had the GPUs open before this one.
extern bool shares_gpus;
// Belongs to the thread, and silently starts at 0, as in HIP.
extern thread_local int current_device;

std::string setting(const char *name, const char *fallback);
// STANDIN_FAULT
const std::string &fault();
int gpu_count();
void log(const std::string &line);
std::string pci_address(int device);

// `owner` is a GPU or kHost. Null if the GPU is full.
void *allocate(size_t bytes, int owner, bool is_managed = false);
bool release(void *address, bool is_host);
// Its release will seem to succeed.
void leak(void *address);
// Of each GPU, and of pinned memory.
size_t memory_bytes();
size_t free_bytes(int owner);
// False if a part of it is known already.
bool register_host(void *address, size_t bytes);
constexpr size_t kIpcHandleBytes = 64;
// The bytes of the GPU's allocation that starts there, or 0.
size_t export_ipc(void *address, void *handle);
// Null for a handle of this process.
void *open_ipc(const void *handle);
// Ends a registration or an import.
bool forget(void *address, Origin origin);
bool can_reach(int device, const Block &block);
// These are false for memory that is not known here.
bool find_block(const void *address, size_t bytes, Block *found);
bool find_owner(const void *address, size_t bytes, int *owner);
// False if it was enabled before.
bool enable_peer(int from, int to);

// A file that holds the address of the page where this GPU memory starts, or -1.
int export_dmabuf(const void *address, size_t bytes);

// Memory on a fabric is a file that the other ranks open through /proc. Only GPUs that were admitted may touch it.
constexpr int kFabricHandleType = 8;
constexpr size_t kFabricUnit = size_t{1} << 16;
// These give an allocation, which is above 0, or -1.
int create_on_fabric(size_t bytes);
int import_from_fabric(const void *handle);
bool export_to_fabric(int allocation, void *handle);
bool release_from_fabric(int allocation);
void *reserve(size_t bytes);
bool map(void *address, size_t bytes, int allocation);
bool admit(void *address, size_t bytes, int device);
bool unmap(void *address, size_t bytes);

// False where the real runtime would refuse, or would act on the wrong GPU.
bool launch(Function *function, Stream *stream, unsigned blocks, unsigned threads, unsigned shared_bytes,
            const void *argument, uint64_t ticks_per_second);
// A copy by a DMA engine of `device`, with the faults that were asked for.
void transfer(int device, const Copy &copy);

// The path of a library that holds the kernels, or empty with the reason in `errors`.
std::string compile(const std::string &source, std::string *errors);
Module *load_module(const char *path);
Function *find_function(Module *module, const std::string &name);

// What hiprtc and NVRTC have in common.
struct Program {
  std::string source, code, errors;
};

} // namespace standin
