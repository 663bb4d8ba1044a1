// A stand-in for libamdhip64, libhiprtc, libhsa-runtime64 and libhipfile. ROCm's own headers check the signatures,
// layouts and constants of HIP and HSA.
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>

#include <atomic>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

#include "gpu.h"
#include "topology.h"

using namespace standin;
using std::to_string;

namespace {

constexpr uint64_t kTicksPerSecond = 100000000;
// Unlike HIP's indices on purpose.
constexpr uint64_t kFirstAgent = 100;
constexpr int kEngines = 4;

hipError_t valid(bool is_valid) { return is_valid ? hipSuccess : hipErrorInvalidValue; }

bool is_device(int device) { return device >= 0 && device < static_cast<int>(devices().size()); }

hipError_t provide(void **result, void *memory, const std::string &call) {
  log(call);
  *result = memory;
  return memory != nullptr ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t freed(bool was_allocated, const char *call) {
  log(was_allocated ? call : "a bad free");
  return valid(was_allocated);
}

Stream *own(hipStream_t stream) { return reinterpret_cast<Stream *>(stream); }

std::atomic<hsa_signal_value_t> *own(hsa_signal_t signal) {
  return reinterpret_cast<std::atomic<hsa_signal_value_t> *>(signal.handle);
}

int own(hipMemGenericAllocationHandle_t allocation) { return static_cast<int>(reinterpret_cast<intptr_t>(allocation)); }

hipError_t provide(hipMemGenericAllocationHandle_t *result, intptr_t allocation) {
  *result = reinterpret_cast<hipMemGenericAllocationHandle_t>(allocation);
  return valid(allocation > 0);
}

// HIP 7.1's header does not have this value yet.
bool is_fabric(int handle_type) { return handle_type == kFabricHandleType; }

bool owns(hsa_agent_t agent, const void *address, size_t bytes, int *owner) {
  return find_owner(address, bytes, owner) && agent.handle == kFirstAgent + *owner;
}

} // namespace

hipError_t hipInit(unsigned flags) { return devices().empty() ? hipErrorNoDevice : valid(flags == 0); }

const char *hipGetErrorString(hipError_t error) { return error == hipErrorOutOfMemory ? "out of memory" : "refused"; }

hipError_t hipRuntimeGetVersion(int *version) {
  *version = HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000;
  log("GPU_MAX_HW_QUEUES=" + setting("GPU_MAX_HW_QUEUES", ""));
  return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count) {
  *count = static_cast<int>(devices().size());
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  current_device = device;
  return valid(is_device(device));
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  if (!is_device(device))
    return hipErrorInvalidDevice;
  *properties = {};
  snprintf(properties->name, sizeof properties->name, "Stand-in GPU");
  snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s:sramecc+:xnack-",
           devices()[device].arch.c_str());
  properties->totalGlobalMem = std::stoull(setting("STANDIN_MEMORY", to_string(kMemoryBytes).c_str()));
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
  if (!is_device(device))
    return hipErrorInvalidDevice;
  const std::pair<hipDeviceAttribute_t, int> known[] = {
      {hipDeviceAttributeMultiprocessorCount, devices()[device].cus},
      {hipDeviceAttributeNumberOfXccs, devices()[device].xccs},
      {hipDeviceAttributeFineGrainSupport,
       devices()[device].is_in_hive || setting("HSA_FORCE_FINE_GRAIN_PCIE", "") == "1"},
      {hipDeviceAttributeWarpSize, 64},
      {hipDeviceAttributeMaxSharedMemoryPerBlock, kSharedBytes},
      {hipDeviceAttributeMemoryClockRate, 1300000},
      {hipDeviceAttributeMemoryBusWidth, 8192},
      {hipDeviceAttributeIsLargeBar, 1},
      {hipDeviceAttributeIntegrated, 0},
      {hipDeviceAttributePageableMemoryAccess, 0},
      {hipDeviceAttributeWallClockRate, std::stoi(setting("STANDIN_CLOCK_KHZ", "100000"))},
  };
  for (const auto &entry : known) {
    *value = entry.second;
    if (entry.first == attribute)
      return hipSuccess;
  }
  return hipErrorInvalidValue;
}

hipError_t hipDeviceGetPCIBusId(char *address, int length, int device) {
  return valid(is_device(device) && snprintf(address, length, "%s", devices()[device].address.c_str()) < length);
}

hipError_t hipDeviceCanAccessPeer(int *can, int device, int peer) {
  if (!is_device(device) || !is_device(peer))
    return hipErrorInvalidDevice;
  *can = static_cast<int>(devices()[device].links.count(devices()[peer].node));
  return hipSuccess;
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  if (flags != 0 || peer == current_device || !is_device(peer))
    return hipErrorInvalidDevice;
  return enable_peer(current_device, peer) ? hipSuccess : hipErrorPeerAccessAlreadyEnabled;
}

// HIP knows no hops. It divides the driver's weight by 13 for xGMI, and by 20 for PCIe.
hipError_t hipExtGetLinkTypeAndHopCount(int first, int second, uint32_t *type, uint32_t *hops) {
  if (first == second || !is_device(first) || !is_device(second))
    return hipErrorInvalidValue;
  const auto &links = devices()[first].links;
  const auto link = links.find(devices()[second].node);
  if (link == links.end()) {
    *type = ~0U;
    *hops = 0;
  } else {
    *type = link->second.is_xgmi ? HSA_AMD_LINK_INFO_TYPE_XGMI : HSA_AMD_LINK_INFO_TYPE_PCIE;
    *hops = link->second.weight / (link->second.is_xgmi ? 13 : 20);
  }
  return hipSuccess;
}

hipError_t hipMalloc(void **result, size_t bytes) {
  return provide(result, allocate(bytes, current_device), "hipMalloc " + to_string(bytes));
}

hipError_t hipExtMallocWithFlags(void **result, size_t bytes, unsigned flags) {
  const char *type = flags == hipDeviceMallocFinegrained ? "Finegrained"
                     : flags == hipDeviceMallocUncached  ? "Uncached"
                                                         : "?";
  return provide(result, allocate(bytes, current_device), std::string("hipExtMallocWithFlags ") + type);
}

hipError_t hipMallocManaged(void **result, size_t bytes, unsigned flags) {
  return flags == hipMemAttachGlobal ? provide(result, allocate(bytes, current_device, true), "hipMallocManaged")
                                     : hipErrorInvalidValue;
}

hipError_t hipHostMalloc(void **result, size_t bytes, unsigned flags) {
  const std::pair<unsigned, const char *> names[] = {{hipHostMallocNumaUser, " NumaUser"},
                                                     {hipHostMallocCoherent, " Coherent"},
                                                     {hipHostMallocNonCoherent, " NonCoherent"},
                                                     {hipHostMallocUncached, " Uncached"}};
  std::string call = "hipHostMalloc";
  for (const auto &name : names)
    call += (flags & name.first) != 0 ? name.second : "";
  return provide(result, allocate(bytes, kHost), call);
}

hipError_t hipFree(void *address) { return freed(release(address, false), "hipFree"); }

hipError_t hipHostFree(void *address) { return freed(release(address, true), "hipHostFree"); }

hipError_t hipMemGetAllocationGranularity(size_t *unit, const hipMemAllocationProp *,
                                          hipMemAllocationGranularity_flags option) {
  *unit = kFabricUnit;
  return valid(option == hipMemAllocationGranularityRecommended);
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *result, size_t bytes, const hipMemAllocationProp *properties,
                        unsigned long long flags) {
  log(properties->type == hipMemAllocationTypePinned     ? "hipMemCreate Pinned"
      : properties->type == hipMemAllocationTypeUncached ? "hipMemCreate Uncached"
                                                         : "hipMemCreate ?");
  const bool is_valid = is_fabric(properties->requestedHandleType) &&
                        properties->location.type == hipMemLocationTypeDevice && is_device(properties->location.id) &&
                        flags == 0;
  return provide(result, is_valid ? create_on_fabric(bytes) : -1);
}

hipError_t hipMemExportToShareableHandle(void *handle, hipMemGenericAllocationHandle_t allocation,
                                         hipMemAllocationHandleType type, unsigned long long flags) {
  return valid(is_fabric(type) && flags == 0 && export_to_fabric(own(allocation), handle));
}

hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t *result, void *handle,
                                           hipMemAllocationHandleType type) {
  return provide(result, is_fabric(type) ? import_from_fabric(handle) : -1);
}

hipError_t hipMemAddressReserve(void **result, size_t bytes, size_t, void *wish, unsigned long long flags) {
  *result = reserve(bytes);
  return valid(wish == nullptr && flags == 0);
}

hipError_t hipMemMap(void *address, size_t bytes, size_t offset, hipMemGenericAllocationHandle_t allocation,
                     unsigned long long flags) {
  return valid(offset == 0 && flags == 0 && map(address, bytes, own(allocation)));
}

hipError_t hipMemSetAccess(void *address, size_t bytes, const hipMemAccessDesc *access, size_t count) {
  return valid(count == 1 && access->flags == hipMemAccessFlagsProtReadWrite &&
               access->location.type == hipMemLocationTypeDevice && admit(address, bytes, access->location.id));
}

hipError_t hipMemUnmap(void *address, size_t bytes) { return valid(unmap(address, bytes)); }

hipError_t hipMemAddressFree(void *address, size_t bytes) { return valid(munmap(address, bytes) == 0); }

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t allocation) {
  return valid(release_from_fabric(own(allocation)));
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  log("hipStreamCreateWithFlags");
  *stream = reinterpret_cast<hipStream_t>(create_stream());
  return valid(flags == hipStreamNonBlocking);
}

hipError_t hipExtStreamCreateWithCUMask(hipStream_t *stream, uint32_t words, const uint32_t *mask) {
  log("hipExtStreamCreateWithCUMask " + to_string(mask[0]));
  *stream = reinterpret_cast<hipStream_t>(create_stream());
  return valid(words == 1);
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  synchronize(own(stream));
  return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t *event) {
  *event = reinterpret_cast<hipEvent_t>(new Event);
  return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return valid(record(reinterpret_cast<Event *>(event), own(stream)));
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
  const Event *first = reinterpret_cast<Event *>(start), *second = reinterpret_cast<Event *>(stop);
  *milliseconds = std::chrono::duration<float, std::milli>(second->time - first->time).count();
  return first->is_recorded && second->is_recorded ? hipSuccess : hipErrorNotReady;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *code) {
  *module = reinterpret_cast<hipModule_t>(load_module(static_cast<const char *>(code)));
  return valid(*module != nullptr);
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  *function = reinterpret_cast<hipFunction_t>(find_function(reinterpret_cast<Module *>(module), name));
  return valid(*function != nullptr);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void **parameters, void **extra) {
  return valid(grid_y * grid_z * block_y * block_z == 1 && extra == nullptr &&
               launch(reinterpret_cast<Function *>(function), own(stream), grid_x, block_x, shared_bytes, parameters[0],
                      kTicksPerSecond));
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  if (kind == hipMemcpyDeviceToDeviceNoCU)
    log("hipMemcpyAsync NoCU");
  return valid((kind == hipMemcpyDefault || kind == hipMemcpyDeviceToDeviceNoCU) &&
               copy(own(stream), {{to, from, bytes}}));
}

hipError_t hipMemcpyBatchAsync(void **to, void **from, size_t *bytes, size_t count, hipMemcpyAttributes *attributes,
                               size_t *, size_t attribute_count, size_t *failed, hipStream_t stream) {
  log("hipMemcpyBatchAsync " + to_string(count));
  std::vector<Copy> copies(count);
  for (size_t at = 0; at < count; at++)
    copies[at] = {to[at], from[at], bytes[at]};
  return valid(attributes == nullptr && attribute_count == 0 && failed != nullptr && copy(own(stream), copies));
}

hsa_status_t hsa_init() { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t *, hsa_signal_t *signal) {
  signal->handle = reinterpret_cast<uint64_t>(new std::atomic<hsa_signal_value_t>(value));
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  delete own(signal);
  return HSA_STATUS_SUCCESS;
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) { *own(signal) = value; }

// It returns at once, as the real one may.
hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t value, uint64_t, hsa_wait_state_t state) {
  std::this_thread::yield();
  return condition == HSA_SIGNAL_CONDITION_LT && value == 1 && state == HSA_WAIT_STATE_ACTIVE ? own(signal)->load()
                                                                                              : -1;
}

hsa_status_t hsa_amd_pointer_info(const void *address, hsa_amd_pointer_info_t *info, void *(*)(size_t), uint32_t *,
                                  hsa_agent_t **) {
  if (info->size < offsetof(hsa_amd_pointer_info_t, agentOwner) + sizeof(hsa_agent_t))
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  int owner = 0;
  info->type = find_owner(address, 1, &owner) ? HSA_EXT_POINTER_TYPE_HSA : HSA_EXT_POINTER_TYPE_UNKNOWN;
  info->agentOwner.handle = kFirstAgent + owner;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent,
                                       size_t bytes, uint32_t dependencies, const hsa_signal_t *signals,
                                       hsa_signal_t done) {
  int to_owner = 0, from_owner = 0;
  if (dependencies != 0 || signals != nullptr || !owns(to_agent, to, bytes, &to_owner) ||
      !owns(from_agent, from, bytes, &from_owner))
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  log("hsa_amd_memory_async_copy");
  std::thread([=] {
    transfer(from_owner != kHost ? from_owner : to_owner, {to, from, bytes});
    --*own(done);
  }).detach();
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void *to, hsa_agent_t to_agent, const void *from,
                                                 hsa_agent_t from_agent, size_t bytes, uint32_t dependencies,
                                                 const hsa_signal_t *signals, hsa_signal_t done,
                                                 hsa_amd_sdma_engine_id_t engine, bool forces_sdma) {
  if (__builtin_popcount(engine) != 1 || engine >= 1 << kEngines || !forces_sdma)
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  log("hsa_amd_memory_async_copy_on_engine " + to_string(__builtin_ctz(engine / HSA_AMD_SDMA_ENGINE_0)));
  return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, dependencies, signals, done);
}

hsa_status_t hsa_amd_portable_export_dmabuf(const void *address, size_t bytes, int *file, uint64_t *offset) {
  *file = export_dmabuf(address, bytes);
  *offset = reinterpret_cast<uintptr_t>(address) % 4096;
  return *file >= 0 ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ALLOCATION;
}

// No header of hiprtc or hipFile is at hand. The real hiprtc is called in a test of its own.
extern "C" {

int hiprtcCreateProgram(Program **program, const char *source, const char *, int, const char **, const char **) {
  *program = new Program{source, "", ""};
  return 0;
}

int hiprtcCompileProgram(Program *program, int, const char **options) {
  log(std::string("hiprtcCompileProgram ") + options[0]);
  program->code = compile(program->source, &program->errors);
  return program->code.empty() ? 6 : 0;
}

int hiprtcGetProgramLogSize(Program *program, size_t *size) { return *size = program->errors.size() + 1, 0; }

int hiprtcGetProgramLog(Program *program, char *text) {
  return memcpy(text, program->errors.c_str(), program->errors.size() + 1), 0;
}

int hiprtcGetCodeSize(Program *program, size_t *size) { return *size = program->code.size() + 1, 0; }

int hiprtcGetCode(Program *program, char *code) {
  return memcpy(code, program->code.c_str(), program->code.size() + 1), 0;
}

int hiprtcDestroyProgram(Program **program) { return delete *program, 0; }

struct FileStatus {
  int own, hip;
};

struct FileDescriptor {
  int type;
  union {
    int fd;
    void *other;
  } handle;
  const void *operations;
};

FileStatus hipFileHandleRegister(intptr_t *handle, FileDescriptor *descriptor) {
  log("hipFileHandleRegister");
  // The real library copes with ranges that are not whole blocks; a handle without O_DIRECT does the same here.
  *handle = open(("/proc/self/fd/" + to_string(descriptor->handle.fd)).c_str(),
                 fcntl(descriptor->handle.fd, F_GETFL) & O_ACCMODE);
  return {descriptor->type == 1 && *handle >= 0 && (fcntl(descriptor->handle.fd, F_GETFL) & O_DIRECT) != 0 ? 0 : 5022,
          0};
}

void hipFileHandleDeregister(intptr_t handle) { close(static_cast<int>(handle)); }

FileStatus hipFileBufRegister(const void *buffer, size_t bytes, int flags) {
  log("hipFileBufRegister");
  int owner = 0;
  return {find_owner(buffer, bytes, &owner) && owner == current_device && flags == 0 ? 0 : 5022, 0};
}

FileStatus hipFileBufDeregister(const void *) { return {0, 0}; }

ssize_t hipFileRead(intptr_t handle, char *buffer, size_t bytes, off_t file_offset, off_t buffer_offset) {
  return pread(static_cast<int>(handle), buffer + buffer_offset, bytes, file_offset);
}

ssize_t hipFileWrite(intptr_t handle, const char *buffer, size_t bytes, off_t file_offset, off_t buffer_offset) {
  return pwrite(static_cast<int>(handle), buffer + buffer_offset, bytes, file_offset);
}
}
