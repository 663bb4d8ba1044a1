// The copies and the other calls of the stand-in for libamdhip64. Which of them block, and what they refuse, follows
// CLR's hip_memory.cpp, hip_peer.cpp, hip_hmm.cpp, hip_mempool.cpp and hip_graph.cpp.

#include <hip/hip_runtime_api.h>

#include "calls.h"

using namespace standin;

namespace {

static_assert(sizeof(hipMemcpy3DParms) == 160 && sizeof(hipIpcMemHandle_t) == kIpcHandleBytes);

hipError_t valid(bool is_valid) { return is_valid ? hipSuccess : hipErrorInvalidValue; }

// A blocking copy within a GPU does not wait.
hipError_t copy_rows(const Rows &rows, hipMemcpyKind kind, hipStream_t stream, bool is_async) {
  if (kind != hipMemcpyDefault && kind != hipMemcpyDeviceToDeviceNoCU)
    return hipErrorInvalidMemcpyDirection;
  const bool blocks = !is_async && !is_within_gpu(rows.to, rows.from);
  return valid(move(is_async ? "async" : "blocking", or_default(stream), {rows}, blocks));
}

hipError_t copy_2d(const Rows &rows, hipMemcpyKind kind, hipStream_t stream, bool is_async) {
  if (rows.width > rows.to_pitch || rows.width > rows.from_pitch)
    return hipErrorInvalidPitchValue;
  return copy_rows(rows, kind, stream, is_async);
}

// The slices of a pitched pointer are `ysize` rows apart.
bool has_no_gaps(const hipPitchedPtr &pointer, const hipExtent &extent) {
  return pointer.ysize == extent.height && pointer.xsize <= pointer.pitch;
}

hipError_t copy_3d(const hipMemcpy3DParms &copy, hipStream_t stream, bool is_async) {
  const size_t places = copy.srcPos.x | copy.srcPos.y | copy.srcPos.z | copy.dstPos.x | copy.dstPos.y | copy.dstPos.z;
  if (copy.srcArray != nullptr || copy.dstArray != nullptr || places != 0 || !has_no_gaps(copy.srcPtr, copy.extent) ||
      !has_no_gaps(copy.dstPtr, copy.extent))
    return hipErrorInvalidValue;
  const size_t rows = copy.extent.height * copy.extent.depth;
  return copy_2d({copy.dstPtr.ptr, copy.srcPtr.ptr, copy.extent.width, rows, copy.dstPtr.pitch, copy.srcPtr.pitch},
                 copy.kind, stream, is_async);
}

// A blocking fill does not wait if it starts where an allocation of plain GPU memory does.
hipError_t fill(void *to, size_t pitch, int value, size_t width, size_t rows, hipStream_t stream, bool is_async) {
  Block block{};
  const bool is_at_start = find_block(to, 1, &block) && block.start == reinterpret_cast<uintptr_t>(to);
  const bool blocks = !is_async && !(is_at_start && block.owner != kHost && !block.is_managed);
  const Rows part{to, nullptr, width, rows, pitch, 0, static_cast<unsigned char>(value)};
  return valid(move(is_async ? "async" : "blocking", or_default(stream), {part}, blocks));
}

hipError_t fill_3d(const hipPitchedPtr &to, int value, const hipExtent &extent, hipStream_t stream, bool is_async) {
  if (!has_no_gaps(to, extent))
    return hipErrorInvalidValue;
  return fill(to.ptr, to.pitch, value, extent.width, extent.height * extent.depth, stream, is_async);
}

} // namespace

hipError_t hipStreamDestroy(hipStream_t stream) { return valid(retire(reinterpret_cast<Stream *>(stream))); }

hipError_t hipStreamSynchronize(hipStream_t stream) {
  if (is_capturing(or_default(stream)))
    return hipErrorStreamCaptureUnsupported;
  synchronize(or_default(stream));
  return hipSuccess;
}

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
  *free = free_bytes(current_device);
  *total = memory_bytes();
  return hipSuccess;
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind kind) {
  return copy_rows({to, from, bytes}, kind, nullptr, false);
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  if (kind == hipMemcpyDeviceToDeviceNoCU)
    log("hipMemcpyAsync NoCU");
  return copy_rows({to, from, bytes}, kind, stream, true);
}

hipError_t hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t bytes,
                              hipStream_t stream) {
  int to_owner = kHost, from_owner = kHost;
  if (!find_owner(to, bytes, &to_owner) || !find_owner(from, bytes, &from_owner) || to_owner != to_device ||
      from_owner != from_device)
    return hipErrorInvalidDevice;
  return valid(move("peer", or_default(stream), {{to, from, bytes}}, false));
}

hipError_t hipMemcpyBatchAsync(void **to, void **from, size_t *bytes, size_t count, hipMemcpyAttributes *attributes,
                               size_t *, size_t attribute_count, size_t *failed, hipStream_t stream) {
  log("hipMemcpyBatchAsync " + std::to_string(count));
  std::vector<Rows> copies(count);
  for (size_t at = 0; at < count; at++)
    copies[at] = {to[at], from[at], bytes[at]};
  return valid(count > 0 && attributes == nullptr && attribute_count == 0 && failed != nullptr &&
               move("batch", or_default(stream), copies, false));
}

hipError_t hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                       hipMemcpyKind kind) {
  return copy_2d({to, from, width, height, to_pitch, from_pitch}, kind, nullptr, false);
}

hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                            hipMemcpyKind kind, hipStream_t stream) {
  return copy_2d({to, from, width, height, to_pitch, from_pitch}, kind, stream, true);
}

hipError_t hipMemcpy3D(const hipMemcpy3DParms *copy) { return copy_3d(*copy, nullptr, false); }

hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms *copy, hipStream_t stream) { return copy_3d(*copy, stream, true); }

hipError_t hipMemset(void *to, int value, size_t bytes) { return fill(to, 0, value, bytes, 1, nullptr, false); }

hipError_t hipMemsetAsync(void *to, int value, size_t bytes, hipStream_t stream) {
  return fill(to, 0, value, bytes, 1, stream, true);
}

hipError_t hipMemset2D(void *to, size_t pitch, int value, size_t width, size_t height) {
  return fill(to, pitch, value, width, height, nullptr, false);
}

hipError_t hipMemset2DAsync(void *to, size_t pitch, int value, size_t width, size_t height, hipStream_t stream) {
  return fill(to, pitch, value, width, height, stream, true);
}

hipError_t hipMemset3D(hipPitchedPtr to, int value, hipExtent extent) {
  return fill_3d(to, value, extent, nullptr, false);
}

hipError_t hipMemset3DAsync(hipPitchedPtr to, int value, hipExtent extent, hipStream_t stream) {
  return fill_3d(to, value, extent, stream, true);
}

hipError_t hipMemPrefetchAsync(const void *address, size_t bytes, int device, hipStream_t stream) {
  static_assert(hipCpuDeviceId == kHost);
  return valid(prefetch(or_default(stream), address, bytes, device));
}

hipError_t hipMallocAsync(void **result, size_t bytes, hipStream_t stream) {
  *result = allocate(bytes, device_of(or_default(stream)));
  return *result != nullptr && acquire("pool", *result, bytes) ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t hipFreeAsync(void *address, hipStream_t stream) {
  synchronize(or_default(stream));
  return valid(release(address, false));
}

hipError_t hipHostRegister(void *address, size_t bytes, unsigned flags) {
  if (address == nullptr || bytes == 0 || flags != hipHostRegisterDefault || !acquire("register", address, bytes))
    return hipErrorInvalidValue;
  return register_host(address, bytes) ? hipSuccess : hipErrorHostMemoryAlreadyRegistered;
}

hipError_t hipHostUnregister(void *address) {
  return forget(address, Origin::Registered) ? hipSuccess : hipErrorHostMemoryNotRegistered;
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *address) {
  const size_t bytes = export_ipc(address, handle);
  return valid(bytes > 0 && acquire("export", address, bytes));
}

hipError_t hipIpcOpenMemHandle(void **result, hipIpcMemHandle_t handle, unsigned flags) {
  if (flags != hipIpcMemLazyEnablePeerAccess)
    return hipErrorInvalidValue;
  *result = open_ipc(&handle);
  return *result != nullptr ? hipSuccess : hipErrorInvalidContext;
}

hipError_t hipIpcCloseMemHandle(void *address) { return valid(forget(address, Origin::Imported)); }

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return valid(mode == hipStreamCaptureModeThreadLocal && begin_capture(reinterpret_cast<Stream *>(stream)));
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
  *graph = reinterpret_cast<hipGraph_t>(end_capture(or_default(stream)));
  return *graph != nullptr ? hipSuccess : hipErrorIllegalState;
}

hipError_t hipGraphInstantiate(hipGraphExec_t *ready, hipGraph_t graph, hipGraphNode_t *, char *, size_t) {
  *ready = reinterpret_cast<hipGraphExec_t>(instantiate(reinterpret_cast<Graph *>(graph)));
  return hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t ready, hipStream_t stream) {
  return valid(launch_graph(reinterpret_cast<Graph *>(ready), or_default(stream)));
}

hipError_t hipGraphDestroy(hipGraph_t graph) { return destroy_graph(reinterpret_cast<Graph *>(graph)), hipSuccess; }

hipError_t hipGraphExecDestroy(hipGraphExec_t ready) {
  return destroy_graph(reinterpret_cast<Graph *>(ready)), hipSuccess;
}
