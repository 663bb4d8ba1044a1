// The calls of the stand-in for libcuda. Which of them block follows the driver API's manual.

#include <cuda.h>

#include "calls.h"

using namespace standin;

namespace {

static_assert(sizeof(CUipcMemHandle) == kIpcHandleBytes);

CUresult valid(bool is_valid) { return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

bool is_on_gpu(const void *address) {
  int owner = kHost;
  return find_owner(address, 1, &owner) && owner != kHost;
}

// A blocking copy from one GPU's memory to another's does not wait.
CUresult copy_rows(const Rows &rows, CUstream stream, bool is_async) {
  const bool blocks = !is_async && !(is_on_gpu(rows.to) && is_on_gpu(rows.from));
  return valid(move(is_async ? "async" : "blocking", or_default(stream), {rows}, blocks));
}

CUresult copy_3d(const CUDA_MEMCPY3D &copy, CUstream stream, bool is_async) {
  const size_t places = copy.srcXInBytes | copy.srcY | copy.srcZ | copy.dstXInBytes | copy.dstY | copy.dstZ;
  if (copy.srcMemoryType != CU_MEMORYTYPE_UNIFIED || copy.dstMemoryType != CU_MEMORYTYPE_UNIFIED || places != 0 ||
      copy.srcHeight != copy.Height || copy.dstHeight != copy.Height)
    return CUDA_ERROR_INVALID_VALUE;
  return copy_rows({pointer(copy.dstDevice), pointer(copy.srcDevice), copy.WidthInBytes, copy.Height * copy.Depth,
                    copy.dstPitch, copy.srcPitch},
                   stream, is_async);
}

// No fill of GPU memory waits.
CUresult fill(CUdeviceptr to, size_t pitch, unsigned char value, size_t width, size_t rows, CUstream stream) {
  const Rows part{pointer(to), nullptr, width, rows, pitch, 0, value};
  return valid(move(stream != nullptr ? "async" : "blocking", or_default(stream), {part}, false));
}

} // namespace

CUresult cuStreamDestroy(CUstream stream) { return valid(retire(reinterpret_cast<Stream *>(stream))); }

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return *free = free_bytes(current_device), *total = memory_bytes(), CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy_rows({pointer(to), pointer(from), bytes}, nullptr, false);
}

// A context is its GPU's number plus one.
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender, size_t bytes,
                           CUstream stream) {
  int to_owner = kHost, from_owner = kHost;
  return valid(find_owner(pointer(to), bytes, &to_owner) && to_owner + 1 == reinterpret_cast<intptr_t>(receiver) &&
               find_owner(pointer(from), bytes, &from_owner) && from_owner + 1 == reinterpret_cast<intptr_t>(sender) &&
               move("peer", or_default(stream), {{pointer(to), pointer(from), bytes}}, false));
}

CUresult cuMemcpy3D(const CUDA_MEMCPY3D *copy) { return copy_3d(*copy, nullptr, false); }

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *copy, CUstream stream) { return copy_3d(*copy, stream, true); }

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) { return fill(to, 0, value, bytes, 1, nullptr); }

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return fill(to, 0, value, bytes, 1, stream);
}

CUresult cuMemsetD2D8(CUdeviceptr to, size_t pitch, unsigned char value, size_t width, size_t rows) {
  return fill(to, pitch, value, width, rows, nullptr);
}

CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char value, size_t width, size_t rows,
                           CUstream stream) {
  return fill(to, pitch, value, width, rows, stream);
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUmemLocation place, unsigned flags, CUstream stream) {
  const bool is_host = place.type == CU_MEM_LOCATION_TYPE_HOST;
  return valid(flags == 0 && (is_host || place.type == CU_MEM_LOCATION_TYPE_DEVICE) &&
               prefetch(or_default(stream), pointer(address), bytes, is_host ? kHost : place.id));
}

CUresult cuMemAllocAsync(CUdeviceptr *result, size_t bytes, CUstream stream) {
  *result = reinterpret_cast<CUdeviceptr>(allocate(bytes, device_of(or_default(stream))));
  return *result != 0 && acquire("pool", pointer(*result), bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return synchronize(or_default(stream)), valid(release(pointer(address), false));
}

CUresult cuMemHostRegister(void *address, size_t bytes, unsigned flags) {
  return valid(flags == CU_MEMHOSTREGISTER_PORTABLE && acquire("register", address, bytes) &&
               register_host(address, bytes));
}

CUresult cuMemHostUnregister(void *address) { return valid(forget(address, Origin::Registered)); }

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
  const size_t bytes = export_ipc(pointer(address), handle);
  return valid(bytes > 0 && acquire("export", pointer(address), bytes));
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *result, CUipcMemHandle handle, unsigned flags) {
  *result = reinterpret_cast<CUdeviceptr>(open_ipc(&handle));
  return valid(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && *result != 0);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) { return valid(forget(pointer(address), Origin::Imported)); }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return valid(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && begin_capture(reinterpret_cast<Stream *>(stream)));
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return valid((*graph = reinterpret_cast<CUgraph>(end_capture(or_default(stream)))) != nullptr);
}

CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
  return *ready = reinterpret_cast<CUgraphExec>(instantiate(reinterpret_cast<Graph *>(graph))), valid(flags == 0);
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  return valid(launch_graph(reinterpret_cast<Graph *>(ready), or_default(stream)));
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy_graph(reinterpret_cast<Graph *>(graph)), CUDA_SUCCESS; }

CUresult cuGraphExecDestroy(CUgraphExec ready) { return destroy_graph(reinterpret_cast<Graph *>(ready)), CUDA_SUCCESS; }
