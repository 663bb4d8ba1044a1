// A stand-in for libcuda, libnvrtc and NVML. CUDA's own header checks the driver's signatures, layouts and constants.
// STANDIN_CUDA_VERSION is the driver's, such as 12080. Besides the values in gpu.h, STANDIN_FAULT may be `blind`, under
// which the verifying kernel never runs; `slow-clock` or `slow-events`, under which that timer runs at half speed; or
// `no-compiler`.
#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <set>
#include <sys/mman.h>

#include "calls.h"

using namespace standin;

namespace {

constexpr uint64_t kTicksPerSecond = 1000000000;

bool has_fault(const char *name) { return fault() == name; }

// Unlike HIP, CUDA has no device until the thread picks a context.
thread_local bool has_context = false;
int shared_bytes_allowed = 0;
std::set<CUfunction> verifying_kernels;

int driver_version() { return std::stoi(setting("STANDIN_CUDA_VERSION", "13000")); }

CUresult valid(bool is_valid) { return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

CUresult in_context(bool is_valid) { return has_context ? valid(is_valid) : CUDA_ERROR_INVALID_CONTEXT; }

int device_of(CUcontext context) { return static_cast<int>(reinterpret_cast<intptr_t>(context)) - 1; }

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

Stream *own(CUstream stream) { return reinterpret_cast<Stream *>(stream); }

CUresult provide(CUdeviceptr *result, void *memory) {
  *result = reinterpret_cast<CUdeviceptr>(memory);
  return memory != nullptr ? in_context(true) : CUDA_ERROR_OUT_OF_MEMORY;
}

} // namespace

CUresult cuInit(unsigned flags) {
  log("cuInit");
  return gpu_count() == 0 ? CUDA_ERROR_NO_DEVICE : valid(flags == 0);
}

CUresult cuDriverGetVersion(int *version) { return *version = driver_version(), CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) { return *count = gpu_count(), CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice *device, int index) { return *device = index, valid(index < gpu_count()); }

CUresult cuDeviceGetName(char *name, int length, CUdevice) {
  return snprintf(name, length, "Stand-in GPU"), CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *address, int length, CUdevice device) {
  return snprintf(address, length, "%s", pci_address(device).c_str()), CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return *bytes = kMemoryBytes, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  const std::pair<CUdevice_attribute, int> known[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, kCus},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kSharedBytes},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 2619000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, 0},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
      {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0},
  };
  for (const auto &entry : known)
    if (entry.first == attribute)
      return *value = entry.second, CUDA_SUCCESS;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) { return *can = device != peer, CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return *context = reinterpret_cast<CUcontext>(intptr_t{device} + 1), CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current_device = device_of(context);
  has_context = true;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  if (!enable_peer(current_device, device_of(peer)))
    return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  return in_context(flags == 0 && device_of(peer) != current_device);
}

CUresult cuMemAlloc(CUdeviceptr *result, size_t bytes) { return provide(result, allocate(bytes, current_device)); }

CUresult cuMemAllocManaged(CUdeviceptr *result, size_t bytes, unsigned flags) {
  return flags == CU_MEM_ATTACH_GLOBAL ? provide(result, allocate(bytes, current_device, true))
                                       : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostAlloc(void **result, size_t bytes, unsigned flags) {
  *result = allocate(bytes, kHost);
  return in_context(*result != nullptr && (flags & CU_MEMHOSTALLOC_PORTABLE) != 0);
}

CUresult cuMemFree(CUdeviceptr address) { return in_context(release(pointer(address), false)); }

CUresult cuMemFreeHost(void *address) { return in_context(release(address, true)); }

CUresult cuMemGetHandleForAddressRange(void *file, CUdeviceptr address, size_t bytes, CUmemRangeHandleType type,
                                       unsigned long long flags) {
  *static_cast<int *>(file) = (address | bytes) % 4096 == 0 ? export_dmabuf(pointer(address), bytes) : -1;
  return in_context(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags == 0 && *static_cast<int *>(file) >= 0);
}

CUresult cuMemGetAllocationGranularity(size_t *unit, const CUmemAllocationProp *,
                                       CUmemAllocationGranularity_flags option) {
  return *unit = kFabricUnit, valid(option == CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *result, size_t bytes, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
  const int allocation = create_on_fabric(bytes);
  *result = allocation;
  return in_context(allocation > 0 && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                    properties->requestedHandleTypes == CU_MEM_HANDLE_TYPE_FABRIC &&
                    properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties->allocFlags.usage == 0 &&
                    flags == 0);
}

CUresult cuMemExportToShareableHandle(void *handle, CUmemGenericAllocationHandle allocation,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  static_assert(sizeof(CUmemFabricHandle) == 64 && sizeof(CUmemAllocationProp) == 32);
  return valid(type == CU_MEM_HANDLE_TYPE_FABRIC && flags == 0 &&
               export_to_fabric(static_cast<int>(allocation), handle));
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *result, void *handle,
                                        CUmemAllocationHandleType type) {
  const int allocation = import_from_fabric(handle);
  return *result = allocation, in_context(allocation > 0 && type == CU_MEM_HANDLE_TYPE_FABRIC);
}

CUresult cuMemAddressReserve(CUdeviceptr *result, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
  return provide(result, reserve(bytes));
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle allocation,
                  unsigned long long flags) {
  return valid(offset == 0 && flags == 0 && map(pointer(address), bytes, static_cast<int>(allocation)));
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access, size_t count) {
  return valid(count == 1 && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE &&
               access->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
               admit(pointer(address), bytes, access->location.id));
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) { return valid(unmap(pointer(address), bytes)); }

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) { return valid(munmap(pointer(address), bytes) == 0); }

CUresult cuMemRelease(CUmemGenericAllocationHandle allocation) {
  return valid(release_from_fabric(static_cast<int>(allocation)));
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  *stream = reinterpret_cast<CUstream>(create_stream());
  return in_context(flags == CU_STREAM_NON_BLOCKING);
}

CUresult cuStreamSynchronize(CUstream stream) { return synchronize(or_default(stream)), in_context(true); }

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  *event = reinterpret_cast<CUevent>(new Event);
  return in_context(flags == CU_EVENT_DEFAULT);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context(record(reinterpret_cast<Event *>(event), own(stream)));
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent stop) {
  const Event *first = reinterpret_cast<Event *>(start), *second = reinterpret_cast<Event *>(stop);
  *milliseconds = std::chrono::duration<float, std::milli>(second->time - first->time).count();
  *milliseconds /= has_fault("slow-events") ? 2 : 1;
  return first->is_recorded && second->is_recorded ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuModuleLoadData(CUmodule *module, const void *code) {
  *module = reinterpret_cast<CUmodule>(load_module(static_cast<const char *>(code)));
  return in_context(*module != nullptr);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  *function = reinterpret_cast<CUfunction>(find_function(reinterpret_cast<Module *>(module), name));
  if (strcmp(name, "tb_verify") == 0)
    verifying_kernels.insert(*function);
  return in_context(*function != nullptr);
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute attribute, int value) {
  shared_bytes_allowed = value;
  return in_context(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
  const bool verifies = verifying_kernels.count(function) != 0;
  if (verifies && has_fault("unverified"))
    return CUDA_SUCCESS;
  // The second field of its parameter is the number of words that it looks at.
  if (verifies && has_fault("blind"))
    static_cast<uint64_t *>(parameters[0])[1] = 0;
  return in_context(grid_y * grid_z * block_y * block_z == 1 && extra == nullptr &&
                    static_cast<int>(shared_bytes) <= shared_bytes_allowed &&
                    launch(reinterpret_cast<Function *>(function), own(stream), grid_x, block_x, shared_bytes,
                           parameters[0], kTicksPerSecond / (has_fault("slow-clock") ? 2 : 1)));
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context(move("async", own(stream), {{pointer(to), pointer(from), bytes}}, false));
}

namespace {

CUresult copy_batch(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *bytes, size_t count,
                    const CUmemcpyAttributes *attributes, const size_t *first_copies, size_t attribute_count,
                    CUstream stream) {
  std::vector<Rows> copies(count);
  for (size_t at = 0; at < count; at++)
    copies[at] = {pointer(to[at]), pointer(from[at]), bytes[at]};
  return in_context(attribute_count == 1 && first_copies[0] == 0 &&
                    attributes->srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM &&
                    move("batch", own(stream), copies, false));
}

} // namespace

CUresult cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *bytes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *first_copies, size_t attribute_count,
                            CUstream stream) {
  if (driver_version() < 13000)
    return CUDA_ERROR_NOT_FOUND;
  return copy_batch(to, from, bytes, count, attributes, first_copies, attribute_count, stream);
}

// The call of CUDA 12.8 and 12.9. The header gives its name to the one above, and declares it only for the driver.
#undef cuMemcpyBatchAsync
extern "C" CUresult cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *bytes, size_t count,
                                       CUmemcpyAttributes *attributes, size_t *first_copies, size_t attribute_count,
                                       size_t *failed_copy, CUstream stream) {
  log("cuMemcpyBatchAsync of CUDA 12");
  *failed_copy = SIZE_MAX;
  return copy_batch(to, from, bytes, count, attributes, first_copies, attribute_count, stream);
}

// The real NVRTC is called in a test of its own.
extern "C" {

int nvrtcCreateProgram(Program **program, const char *source, const char *, int, const char **, const char **) {
  return *program = new Program{source, "", ""}, 0;
}

int nvrtcCompileProgram(Program *program, int, const char **) {
  if (has_fault("no-compiler"))
    program->errors = "invalid value for --gpu-architecture";
  else
    program->code = compile(program->source, &program->errors);
  return program->code.empty() ? 6 : 0;
}

int nvrtcGetCUBINSize(Program *program, size_t *size) { return *size = program->code.size() + 1, 0; }

int nvrtcGetCUBIN(Program *program, char *code) {
  return memcpy(code, program->code.c_str(), program->code.size() + 1), 0;
}

int nvrtcGetProgramLogSize(Program *program, size_t *size) { return *size = program->errors.size() + 1, 0; }

int nvrtcGetProgramLog(Program *program, char *text) {
  return memcpy(text, program->errors.c_str(), program->errors.size() + 1), 0;
}

int nvrtcDestroyProgram(Program **program) { return delete *program, 0; }

// No header of NVML is at hand. STANDIN_CLUSTER is the last byte of the cluster's id, and 0 on a host of its own.
struct FabricInfo {
  unsigned char cluster[16];
  int status;
  unsigned clique;
  unsigned char state;
};

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **) { return address == pci_address(0) ? 0 : 6; }

// This GPU is hot, its PCIe link replays three times between any two readings, and it has no ECC.
int nvmlDeviceGetTemperature(void *, int, unsigned *celsius) { return *celsius = 87, 0; }

int nvmlDeviceGetCurrentClocksThrottleReasons(void *, unsigned long long *reasons) { return *reasons = 0x20, 0; }

int nvmlDeviceGetPcieReplayCounter(void *, unsigned *count) {
  static unsigned replays = 100;
  return *count = replays += 3, 0;
}

int nvmlDeviceGetTotalEccErrors(void *, int, int, unsigned long long *) { return 3; }

// Each process holds a GiB. Those of another container are not listed, and only their memory shows.
struct ProcessInfo {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance, compute_instance;
};

struct MemoryInfo {
  unsigned version;
  unsigned long long total, reserved, free, used;
};

// Where the list does not fit, NVML gives its length and the error 7.
int nvmlDeviceGetComputeRunningProcesses_v3(void *, unsigned *count, ProcessInfo *list) {
  const unsigned room = *count;
  *count = std::stoi(setting("STANDIN_PROCESSES", "0"));
  for (unsigned at = 0; at < *count && *count <= room; at++)
    list[at] = {at + 1, 1ULL << 30, 0, 0};
  return *count <= room ? 0 : 7;
}

int nvmlDeviceGetMemoryInfo_v2(void *, MemoryInfo *info) {
  const auto hidden = std::stoull(setting("STANDIN_HIDDEN_PROCESSES", "0"));
  return info->used = (std::stoull(setting("STANDIN_PROCESSES", "0")) + hidden) << 30, 0;
}

int nvmlShutdown() { return 0; }

int nvmlDeviceGetGpuFabricInfo(void *, FabricInfo *info) {
  *info = {{}, 0, 9, 3};
  return info->cluster[15] = std::stoi(setting("STANDIN_CLUSTER", "0")), 0;
}
}
