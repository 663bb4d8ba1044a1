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
  std::chrono::nanoseconds lasts;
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

std::mutex streams_lock;
std::vector<Queue *> spare_queues;

Queue *own_queue() {
  if (spare_queues.empty())
    return start_queue();
  Queue *queue = spare_queues.back();
  spare_queues.pop_back();
  return queue;
}

// As in HIP: a new queue until there are enough, and then the one that has the fewest streams.
Queue *shared_queue(size_t most) {
  static std::map<int, std::vector<Queue *>> pools;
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
  bool is_shared;
  size_t unfinished = 0;
  Time done_at{};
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
    idle_since = std::max(read_clock(), metered.start + packet.lasts);
    held.lock();
    packet.stream->done_at = idle_since;
    packet.stream->unfinished--;
    changed.notify_all();
  }
}

void push(Stream *stream, std::function<void()> work, bool is_metered, std::chrono::nanoseconds lasts = {}) {
  const std::lock_guard<std::mutex> held(stream->queue->lock);
  stream->queue->packets.push_back({stream, std::move(work), is_metered, host_time(), lasts});
  stream->unfinished++;
  stream->queue->changed.notify_all();
}

} // namespace

Stream *create_stream(size_t shared_queues) {
  const std::lock_guard<std::mutex> held(streams_lock);
  return new Stream{current_device, shared_queues == 0 ? own_queue() : shared_queue(shared_queues), shared_queues != 0};
}

void destroy_stream(Stream *stream) {
  synchronize(stream);
  const std::lock_guard<std::mutex> held(streams_lock);
  if (stream->is_shared)
    stream->queue->streams--;
  else
    spare_queues.push_back(stream->queue);
  delete stream;
}

int device_of(const Stream *stream) { return stream->device; }

void enqueue(Stream *stream, std::function<void()> work) { push(stream, std::move(work), false); }

void enqueue_transfer(Stream *stream, std::function<void()> work) {
  push(stream, std::move(work), bytes_per_nanosecond() > 0);
}

void enqueue_call(Stream *stream, std::function<void()> work, bool is_transfer, std::chrono::nanoseconds lasts) {
  push(stream, std::move(work), is_transfer && bytes_per_nanosecond() > 0, lasts);
}

bool is_idle(Stream *stream) {
  const std::lock_guard<std::mutex> held(stream->queue->lock);
  return stream->unfinished == 0 && stream->queue->packets.empty() && !stream->is_shared && bytes_per_nanosecond() == 0;
}

void wait_until(Time time) {
  // A thread wakes too late for the last part.
  if (time > host_time() + std::chrono::microseconds(400))
    std::this_thread::sleep_until(time - std::chrono::microseconds(300));
  while (host_time() < time)
    std::this_thread::yield();
}

void synchronize(Stream *stream) {
  std::unique_lock<std::mutex> held(stream->queue->lock);
  stream->queue->changed.wait(held, [stream] { return stream->unfinished == 0; });
  const Time done_at = stream->done_at;
  held.unlock();
  wait_until(done_at);
}

bool record(Event *event, Stream *stream) {
  event->is_recorded = false;
  // A transfer of no bytes, so that it takes no time.
  enqueue_transfer(stream, [event] { *event = {std::max(read_clock(), metered.start), true}; });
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
