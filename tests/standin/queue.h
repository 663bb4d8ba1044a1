// Streams, the hardware queues that they share, and the clock that work on a queue sees.
//
// That clock is the host's, unless STANDIN_GB_PER_S states a speed. Then a transfer takes exactly the time in which so
// many bytes can be read and written, however long the CPU needs for it. The clock waits rather than pass the host's.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

namespace standin {

using Time = std::chrono::steady_clock::time_point;

struct Stream;

struct Event {
  Time time;
  bool is_recorded = false;
};

// On the current device. Its streams share `shared_queues` hardware queues; with 0, this one has a queue of its own.
Stream *create_stream(size_t shared_queues = 0);
// It waits for the stream first. A queue of its own serves the next such stream.
void destroy_stream(Stream *stream);
int device_of(const Stream *stream);
// The work starts once all that is before it on the hardware queue has ended, whichever stream that is from.
void enqueue(Stream *stream, std::function<void()> work);
// As `enqueue`, for work that takes its time from the bytes that it counts.
void enqueue_transfer(Stream *stream, std::function<void()> work);
// As one of those two, for work that ends no sooner than `lasts` after it could start.
void enqueue_call(Stream *stream, std::function<void()> work, bool is_transfer, std::chrono::nanoseconds lasts);
void synchronize(Stream *stream);
// Whether work on it would start at once, and no speed is stated.
bool is_idle(Stream *stream);
// To within a microsecond.
void wait_until(Time time);
// False if the stream is of another device than the current one.
bool record(Event *event, Stream *stream);

// For the work itself.
void count_bytes(size_t bytes);
Time read_clock();

} // namespace standin
