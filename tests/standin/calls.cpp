#include "calls.h"

#include <atomic>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <sys/mman.h>
#include <thread>
#include <utility>

#include "defect.h"

namespace standin {

namespace {

using std::chrono::steady_clock;

constexpr size_t kLongBatch = 8192;

struct Work {
  // What the next call on its stream comes after, such as `upload` or `kernel`.
  std::string kind;
  Traits traits;
  size_t bytes;
  // It is told the effect of the defect.
  std::function<void(const std::string &)> run;
  bool is_metered = false;
};

struct History {
  std::string last_kind;
  bool was_struck = false;
  std::unique_ptr<Graph> captured;
};

} // namespace

struct Graph {
  std::vector<Work> nodes;
  bool was_launched = false;
};

namespace {

// Only the thread that has a stream uses its history.
History *history_of(Stream *stream, bool forgets = false) {
  static std::mutex lock;
  static std::map<Stream *, History> all;
  const std::lock_guard<std::mutex> held(lock);
  if (forgets)
    all.erase(stream);
  return forgets ? nullptr : &all[stream];
}

// Counts the threads that have made a call and still live.
struct Caller {
  static std::atomic<int> count;
  Caller() { count++; }
  ~Caller() { count--; }
};
std::atomic<int> Caller::count{0};

// The line of /proc/self/maps.
std::string mapping_of(const void *address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0, end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> start >> dash >> end;
    if (reinterpret_cast<uintptr_t>(address) >= start && reinterpret_cast<uintptr_t>(address) < end)
      return line;
  }
  return "";
}

void add_pageable_traits(const void *address, Traits *traits) {
  traits->insert("pageable");
  unsigned char is_resident = 1;
  mincore(reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(address) / 4096 * 4096), 1, &is_resident);
  if ((is_resident & 1) == 0)
    traits->insert("untouched");
  const std::string mapping = defect_needs("file") || defect_needs("private") ? mapping_of(address) : "";
  if (mapping.find('/') != std::string::npos)
    traits->insert(mapping.find(" rw-p ") != std::string::npos ? "private" : "file");
}

// With the traits of its memory.
int owner_of(const void *address, Traits *traits) {
  Block block{};
  if (!find_block(address, 1, &block)) {
    add_pageable_traits(address, traits);
    return kHost;
  }
  const std::pair<bool, const char *> kinds[] = {{block.is_managed, "managed"},
                                                 {block.origin == Origin::Registered, "registered"},
                                                 {block.origin == Origin::Imported, "imported"},
                                                 {block.origin == Origin::Allocated && block.owner == kHost, "pinned"}};
  for (const auto &[applies, trait] : kinds)
    if (applies)
      traits->insert(trait);
  return block.owner;
}

// Its kind.
std::string describe(const Rows &part, Traits *traits) {
  const int to = owner_of(part.to, traits), from = part.from != nullptr ? owner_of(part.from, traits) : to;
  if (part.rows > 1)
    traits->insert("pitched");
  if ((part.to_pitch | part.from_pitch) % 4 != 0)
    traits->insert("odd-pitch");
  if ((reinterpret_cast<uintptr_t>(part.to) | part.width) % 8 != 0)
    traits->insert("unaligned");
  if (part.from == nullptr)
    return "fill";
  return from == to ? "local" : from == kHost ? "upload" : to == kHost ? "download" : "peers";
}

void spend(std::chrono::nanoseconds time) {
  if (time.count() > 0)
    wait_until(steady_clock::now() + time);
}

bool submit(Stream *stream, Work work, bool blocks) {
  History &history = *history_of(stream);
  if (history.captured) {
    history.captured->nodes.push_back(std::move(work));
    return !blocks;
  }
  if (has_defect()) {
    static thread_local const Caller caller;
    work.traits.insert({work.kind, "after-" + std::exchange(history.last_kind, work.kind)});
    if (Caller::count > 2)
      work.traits.insert("threads");
    if (shares_gpus)
      work.traits.insert("processes");
  }
  Verdict verdict = strike(work.traits, work.bytes);
  if (verdict.effect == "stale")
    verdict.effect = std::exchange(history.was_struck, true) ? "skip" : "";
  if (verdict.effect == "error")
    return false;
  // Nothing is gained by handing such a call to another thread.
  if (verdict.effect == "early" || (blocks && verdict.lasts.count() == 0 && is_idle(stream)))
    return work.run(verdict.effect), true;
  // So that the next call can overtake this one.
  if (defect_is("early") && defect_needs("after-" + work.kind))
    enqueue(stream, [] { std::this_thread::sleep_for(std::chrono::milliseconds(5)); });
  const auto returns = steady_clock::now() + strike({"return"}, 0).lasts / 2;
  enqueue_call(
      stream, [run = std::move(work.run), effect = verdict.effect] { run(effect); }, work.is_metered, verdict.lasts);
  if (blocks || verdict.effect == "block")
    synchronize(stream);
  wait_until(returns);
  return true;
}

size_t span(size_t width, size_t rows, size_t pitch) { return (rows - 1) * pitch + width; }

// False if the range leaves its allocation, or the GPU may not reach it.
bool is_usable(const void *address, size_t bytes, int device, bool *is_known) {
  Block block{};
  if (!find_block(address, 1, &block))
    return *is_known = false, true;
  return find_block(address, bytes, &block) && can_reach(device, block);
}

void write_rows(const Rows &part, const std::string &effect, int device, bool has_faults) {
  const size_t width = part.width + (effect == "overrun" ? 1 : 0) - (effect == "short" ? 1 : 0);
  for (size_t row = 0; row < part.rows && effect != "skip"; row++) {
    char *to = static_cast<char *>(part.to) + row * part.to_pitch;
    if (part.from == nullptr || effect == "wipe")
      memset(to, effect == "wipe" ? 0 : part.value, width);
    else if (has_faults)
      transfer(device, {to, static_cast<const char *>(part.from) + row * part.from_pitch, width});
    else
      memcpy(to, static_cast<const char *>(part.from) + row * part.from_pitch, width);
  }
}

} // namespace

Stream *default_stream() {
  static std::mutex lock;
  static std::map<int, Stream *> streams;
  const std::lock_guard<std::mutex> held(lock);
  Stream *&stream = streams[current_device];
  return stream = stream != nullptr ? stream : create_stream();
}

Stream *or_default(void *stream) { return stream != nullptr ? static_cast<Stream *>(stream) : default_stream(); }

bool is_within_gpu(const void *to, const void *from) {
  int to_owner = kHost, from_owner = kHost;
  return find_owner(to, 1, &to_owner) && find_owner(from, 1, &from_owner) && to_owner == from_owner &&
         to_owner != kHost;
}

bool move(const char *call, Stream *stream, const std::vector<Rows> &parts, bool blocks) {
  const int device = device_of(stream);
  bool is_known = true;
  Work work{};
  for (const Rows &part : parts) {
    const bool fits = part.rows == 1 || (part.width <= part.to_pitch && (!part.from || part.width <= part.from_pitch));
    if (device != current_device || !fits || part.width == 0 ||
        !is_usable(part.to, span(part.width, part.rows, part.to_pitch), device, &is_known) ||
        (part.from ? !is_usable(part.from, span(part.width, part.rows, part.from_pitch), device, &is_known)
                   : !is_known))
      return false;
    work.bytes += part.width * part.rows;
  }
  if (has_defect()) {
    work.traits = {call, parts[0].from != nullptr ? "copy" : "fill", parts.size() > kLongBatch ? "long" : call};
    work.kind = describe(parts[0], &work.traits);
  }
  // The faults of gpu.h spare pageable memory, through which executors fetch their results.
  work.run = [parts, device, is_known](const std::string &effect) {
    for (const Rows &part : parts)
      write_rows(part, effect, device, is_known);
  };
  work.is_metered = is_known;
  const bool is_held = !is_known && !is_capturing(stream);
  return submit(stream, std::move(work), blocks || is_held || fault() == "block");
}

bool prefetch(Stream *stream, const void *address, size_t bytes, int device) {
  Block block{};
  if (bytes == 0 || !find_block(address, bytes, &block) || !block.is_managed || device < kHost ||
      device >= gpu_count() || is_capturing(stream))
    return false;
  const auto run = [address, bytes](const std::string &effect) {
    if (effect == "wipe")
      memset(const_cast<void *>(address), 0, bytes);
  };
  return submit(stream, {"prefetch", {"managed", device == kHost ? "to-host" : "to-gpu"}, bytes, run}, false);
}

bool relay(Stream *stream, const Copy &copy, std::function<void()> run) {
  Traits traits;
  if (has_defect())
    describe({copy.to, copy.from, copy.bytes}, &traits);
  return submit(stream, {"kernel", traits, copy.bytes, [run = std::move(run)](const std::string &) { run(); }}, false);
}

void copy_through_hsa(int device, const Copy &copy) {
  static std::atomic<int> at_once{0};
  const auto began = steady_clock::now();
  Traits traits{"hsa"};
  traits.insert(describe({copy.to, copy.from, copy.bytes}, &traits));
  at_once++;
  const Verdict alone = strike(traits, copy.bytes);
  write_rows({copy.to, copy.from, copy.bytes}, alone.effect, device, true);
  wait_until(began + alone.lasts / 2);
  if (at_once > 1)
    traits.insert("both-ways");
  wait_until(began + strike(traits, copy.bytes).lasts);
  at_once--;
}

bool acquire(const char *call, void *address, size_t bytes) {
  Traits traits{call};
  if (has_defect() && address != nullptr)
    owner_of(address, &traits);
  const Verdict verdict = strike(traits, bytes);
  spend(verdict.lasts);
  if (verdict.effect == "leak")
    leak(address);
  return verdict.effect != "error";
}

bool begin_capture(Stream *stream) {
  if (stream == nullptr || is_capturing(stream))
    return false;
  history_of(stream)->captured = std::make_unique<Graph>();
  return true;
}

bool is_capturing(Stream *stream) { return history_of(stream)->captured != nullptr; }

Graph *end_capture(Stream *stream) { return history_of(stream)->captured.release(); }

Graph *instantiate(const Graph *graph) { return new Graph(*graph); }

bool launch_graph(Graph *graph, Stream *stream) {
  const bool is_first = !std::exchange(graph->was_launched, true);
  for (Work node : graph->nodes) {
    node.traits.insert({"graph", is_first ? "first-launch" : "graph"});
    if (!submit(stream, std::move(node), false))
      return false;
  }
  return device_of(stream) == current_device;
}

void destroy_graph(Graph *graph) { delete graph; }

bool retire(Stream *stream) {
  if (stream == nullptr)
    return false;
  history_of(stream, true);
  destroy_stream(stream);
  return true;
}

} // namespace standin
