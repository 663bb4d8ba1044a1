#include "queue.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "gpu.h"

namespace standin {
namespace {

Time host_time() { return std::chrono::steady_clock::now(); }

// 0 if no speed is stated.
double bytes_per_nanosecond() {
  static const double speed = std::stod(setting("STANDIN_GB_PER_S", "0"));
  return speed;
}

// The transfer of known speed that this thread runs, if any.
struct Meter {
  bool is_running = false;
  Time start = Time::min();
  size_t bytes = 0;
};

constexpr Meter kNoMeter;
thread_local Meter metered = kNoMeter;

struct Packet {
  Stream *stream;
  std::function<void()> work;
  bool is_metered;
  Time queued;
};

struct Queue {
  std::mutex lock;
  std::condition_variable changed;
  std::deque<Packet> packets;
  size_t streams = 0;
  // When the last packet ended, by the GPU's clock.
  Time idle_since;

  [[noreturn]] void serve();
};

Queue *start_queue() {
  auto *queue = new Queue;
  std::thread([queue] { queue->serve(); }).detach();
  return queue;
}

// As in HIP: a new queue until there are enough, and then the one that has the fewest streams.
Queue *shared_queue(size_t most) {
  static std::mutex lock;
  static std::map<int, std::vector<Queue *>> pools;
  const std::lock_guard<std::mutex> held(lock);
  std::vector<Queue *> &pool = pools[current_device];
  if (pool.size() < most)
    pool.push_back(start_queue());
  Queue *queue =
      *std::min_element(pool.begin(), pool.end(), [](Queue *a, Queue *b) { return a->streams < b->streams; });
  if (queue->streams++ > 0)
    log("a shared hardware queue");
  return queue;
}

} // namespace

struct Stream {
  int device;
  Queue *queue;
  size_t unfinished = 0;
};

namespace {

void Queue::serve() {
  std::unique_lock<std::mutex> held(lock);
  for (;;) {
    changed.wait(held, [this] { return !packets.empty(); });
    const Packet packet = std::move(packets.front());
    packets.pop_front();
    held.unlock();
    metered = {packet.is_metered, std::max(idle_since, packet.queued), 0};
    packet.work();
    idle_since = read_clock();
    held.lock();
    packet.stream->unfinished--;
    changed.notify_all();
  }
}

void push(Stream *stream, std::function<void()> work, bool is_metered) {
  const std::lock_guard<std::mutex> held(stream->queue->lock);
  stream->queue->packets.push_back({stream, std::move(work), is_metered, host_time()});
  stream->unfinished++;
  stream->queue->changed.notify_all();
}

} // namespace

Stream *create_stream(size_t shared_queues) {
  return new Stream{current_device, shared_queues == 0 ? start_queue() : shared_queue(shared_queues)};
}

int device_of(const Stream *stream) { return stream->device; }

void enqueue(Stream *stream, std::function<void()> work) { push(stream, std::move(work), false); }

void enqueue_transfer(Stream *stream, std::function<void()> work) {
  push(stream, std::move(work), bytes_per_nanosecond() > 0);
}

void synchronize(Stream *stream) {
  std::unique_lock<std::mutex> held(stream->queue->lock);
  stream->queue->changed.wait(held, [stream] { return stream->unfinished == 0; });
}

bool record(Event *event, Stream *stream) {
  event->is_recorded = false;
  // A transfer of no bytes, so that it takes no time.
  enqueue_transfer(stream, [event] { *event = {read_clock(), true}; });
  return stream->device == current_device;
}

void count_bytes(size_t bytes) { metered.bytes += bytes; }

Time read_clock() {
  if (!metered.is_running)
    return host_time();
  const std::chrono::duration<double, std::nano> spent(static_cast<double>(metered.bytes) / bytes_per_nanosecond());
  const Time time = metered.start + std::chrono::round<Time::duration>(spent);
  std::this_thread::sleep_until(time);
  return time;
}

} // namespace standin
