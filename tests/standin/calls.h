// Copies, fills and the other calls, as HIP and CUDA both have them. Each meets the defect of defect.h, if one is set.
// They return false where the real runtime would refuse, or would act on the wrong GPU.
#pragma once

#include <functional>
#include <vector>

#include "gpu.h"

namespace standin {

// Rows to copy, or to fill with `value` if there is no source.
struct Rows {
  void *to;
  const void *from;
  size_t width, rows = 1, to_pitch = 0, from_pitch = 0;
  unsigned char value = 0;
};

// The stream of the current device that blocking calls use.
Stream *default_stream();
// `stream`, or the default one for null.
Stream *or_default(void *stream);
// Whether both addresses lie in the memory of one GPU.
bool is_within_gpu(const void *to, const void *from);

// `call` is `blocking`, `async`, `peer` or `batch`. A copy of pageable memory blocks the host in any case.
bool move(const char *call, Stream *stream, const std::vector<Rows> &parts, bool blocks);
bool prefetch(Stream *stream, const void *address, size_t bytes, int device);
// For the kernel that copies as a step.
bool relay(Stream *stream, const Copy &copy, std::function<void()> run);
// Takes as long as the copy of an engine does, with its defect.
void copy_through_hsa(int device, const Copy &copy);

// The part of allocating, registering or exporting that a defect can change. `address` may leak.
bool acquire(const char *call, void *address, size_t bytes);

struct Graph;
bool begin_capture(Stream *stream);
bool is_capturing(Stream *stream);
// Null if the stream is not being captured.
Graph *end_capture(Stream *stream);
Graph *instantiate(const Graph *graph);
bool launch_graph(Graph *graph, Stream *stream);
void destroy_graph(Graph *graph);
// Ends the stream, and forgets its calls.
bool retire(Stream *stream);

} // namespace standin
