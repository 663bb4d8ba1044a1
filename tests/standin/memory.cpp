// The memory of gpu.h: who owns each block, and which GPUs may reach it.

#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <set>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu.h"

namespace standin {

namespace {

constexpr int kOnFabric = -2;
constexpr size_t kFabricHandleBytes = 64;

std::mutex memory_lock;
std::map<uintptr_t, Block> blocks_by_end;
std::set<std::pair<int, int>> peers;
// The blocks that outlive their release, and the file of each that was exported.
std::set<void *> leaking;
std::map<void *, int> exported;

struct IpcHandle {
  int process, file, owner;
  size_t bytes;
};
static_assert(sizeof(IpcHandle) <= kIpcHandleBytes);

void add(void *address, size_t bytes, int owner, bool is_managed, Origin origin) {
  const std::lock_guard<std::mutex> held(memory_lock);
  const auto start = reinterpret_cast<uintptr_t>(address);
  blocks_by_end[start + bytes] = {start, start + bytes, owner, is_managed, origin};
}

bool find_start(const void *address, Origin origin, Block *found) {
  return find_block(address, 1, found) && found->start == reinterpret_cast<uintptr_t>(address) &&
         found->origin == origin;
}

} // namespace

size_t memory_bytes() {
  static const size_t bytes = std::max<size_t>(kMemoryBytes, std::stoull(setting("STANDIN_MEMORY", "0")));
  return bytes;
}

size_t free_bytes(int owner) {
  const std::lock_guard<std::mutex> held(memory_lock);
  size_t used = kReservedBytes;
  for (const auto &[end, block] : blocks_by_end)
    used += block.owner == owner && block.origin == Origin::Allocated ? end - block.start : 0;
  return memory_bytes() - std::min(used, memory_bytes());
}

bool find_block(const void *address, size_t bytes, Block *found) {
  const std::lock_guard<std::mutex> held(memory_lock);
  const auto start = reinterpret_cast<uintptr_t>(address);
  const auto next = blocks_by_end.upper_bound(start);
  if (next == blocks_by_end.end() || start < next->second.start || start + bytes > next->second.end)
    return false;
  *found = next->second;
  return true;
}

bool can_reach(int device, const Block &block) {
  const std::lock_guard<std::mutex> held(memory_lock);
  if (block.owner == kOnFabric)
    return (block.admitted >> device & 1) != 0;
  return block.owner == kHost || block.owner == device || block.is_managed || peers.count({device, block.owner}) != 0;
}

void *allocate(size_t bytes, int owner, bool is_managed) {
  if (bytes > free_bytes(owner))
    return nullptr;
  void *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (address == MAP_FAILED)
    return nullptr;
  add(memset(address, 0xA5, bytes), bytes, owner, is_managed, Origin::Allocated);
  return address;
}

bool release(void *address, bool is_host) {
  Block block{};
  if (!find_start(address, Origin::Allocated, &block) || (block.owner == kHost) != is_host)
    return false;
  const std::lock_guard<std::mutex> held(memory_lock);
  if (const auto file = exported.extract(address))
    close(file.mapped());
  if (leaking.count(address) != 0)
    return true;
  blocks_by_end.erase(block.end);
  return munmap(address, block.end - block.start) == 0;
}

void leak(void *address) {
  const std::lock_guard<std::mutex> held(memory_lock);
  leaking.insert(address);
}

bool register_host(void *address, size_t bytes) {
  Block block{};
  if (find_block(address, 1, &block) || find_block(static_cast<char *>(address) + bytes - 1, 1, &block))
    return false;
  add(address, bytes, kHost, false, Origin::Registered);
  return true;
}

// The block moves into a file, which the other process opens through /proc.
size_t export_ipc(void *address, void *handle) {
  Block block{};
  if (!find_start(address, Origin::Allocated, &block) || block.owner == kHost || block.is_managed)
    return 0;
  const IpcHandle made{getpid(), memfd_create("ipc", MFD_CLOEXEC), block.owner, block.end - block.start};
  if (write(made.file, address, made.bytes) != static_cast<ssize_t>(made.bytes) ||
      mmap(address, made.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, made.file, 0) != address)
    return 0;
  memcpy(handle, &made, sizeof made);
  const std::lock_guard<std::mutex> held(memory_lock);
  exported[address] = made.file;
  return made.bytes;
}

void *open_ipc(const void *handle) {
  IpcHandle given{};
  memcpy(&given, handle, sizeof given);
  if (given.process == getpid())
    return nullptr;
  const std::string path = "/proc/" + std::to_string(given.process) + "/fd/" + std::to_string(given.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0)
    return nullptr;
  void *address = mmap(nullptr, given.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (address == MAP_FAILED)
    return nullptr;
  add(address, given.bytes, given.owner, false, Origin::Imported);
  return address;
}

bool forget(void *address, Origin origin) {
  Block block{};
  if (!find_start(address, origin, &block))
    return false;
  const std::lock_guard<std::mutex> held(memory_lock);
  blocks_by_end.erase(block.end);
  return origin != Origin::Imported || munmap(address, block.end - block.start) == 0;
}

bool find_owner(const void *address, size_t bytes, int *owner) {
  Block block{};
  const bool is_known = find_block(address, bytes, &block);
  *owner = block.owner;
  return is_known;
}

bool enable_peer(int from, int to) {
  const std::lock_guard<std::mutex> held(memory_lock);
  return peers.insert({from, to}).second;
}

int export_dmabuf(const void *address, size_t bytes) {
  int owner = kHost;
  if (!find_owner(address, bytes, &owner) || owner == kHost)
    return -1;
  const int file = memfd_create("dmabuf", MFD_CLOEXEC);
  const uintptr_t page = reinterpret_cast<uintptr_t>(address) / 4096 * 4096;
  return write(file, &page, sizeof page) > 0 ? file : -1;
}

int create_on_fabric(size_t bytes) {
  const int file = memfd_create("fabric", MFD_CLOEXEC);
  return bytes % kFabricUnit == 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0 ? file : -1;
}

int import_from_fabric(const void *handle) {
  log("import from the fabric");
  return open(static_cast<const char *>(handle), O_RDWR | O_CLOEXEC);
}

bool export_to_fabric(int allocation, void *handle) {
  return snprintf(static_cast<char *>(handle), kFabricHandleBytes, "/proc/%d/fd/%d", getpid(), allocation) > 0;
}

bool release_from_fabric(int allocation) {
  log("release from the fabric");
  return close(allocation) == 0;
}

void *reserve(size_t bytes) { return mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

bool map(void *address, size_t bytes, int allocation) {
  const std::lock_guard<std::mutex> held(memory_lock);
  const auto start = reinterpret_cast<uintptr_t>(address);
  blocks_by_end[start + bytes] = {start, start + bytes, kOnFabric, false, Origin::Fabric};
  return lseek(allocation, 0, SEEK_END) == static_cast<off_t>(bytes) &&
         mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, allocation, 0) == address;
}

bool admit(void *address, size_t bytes, int device) {
  const std::lock_guard<std::mutex> held(memory_lock);
  const auto block = blocks_by_end.find(reinterpret_cast<uintptr_t>(address) + bytes);
  if (block != blocks_by_end.end())
    block->second.admitted |= 1U << device;
  return block != blocks_by_end.end() && device < gpu_count();
}

bool unmap(void *address, size_t bytes) {
  const std::lock_guard<std::mutex> held(memory_lock);
  return blocks_by_end.erase(reinterpret_cast<uintptr_t>(address) + bytes) == 1;
}

} // namespace standin
