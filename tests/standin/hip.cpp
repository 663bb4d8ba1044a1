// A stand-in for libamdhip64. ROCm's own headers check its signatures, layouts and constants.
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "calls.h"
#include "topology.h"

using namespace standin;
using std::to_string;

namespace {

constexpr uint64_t kTicksPerSecond = 100000000;

hipError_t valid(bool is_valid) { return is_valid ? hipSuccess : hipErrorInvalidValue; }

bool is_device(int device) { return device >= 0 && device < static_cast<int>(devices().size()); }

hipError_t provide(void **result, size_t bytes, int owner, const std::string &call, bool is_managed = false) {
  log(call);
  *result = allocate(bytes, owner, is_managed);
  return *result != nullptr && acquire("allocate", *result, bytes) ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t freed(bool was_allocated, const char *call) {
  log(was_allocated ? call : "a bad free");
  return valid(was_allocated);
}

Stream *own(hipStream_t stream) { return reinterpret_cast<Stream *>(stream); }

int own(hipMemGenericAllocationHandle_t allocation) { return static_cast<int>(reinterpret_cast<intptr_t>(allocation)); }

hipError_t provide(hipMemGenericAllocationHandle_t *result, intptr_t allocation) {
  *result = reinterpret_cast<hipMemGenericAllocationHandle_t>(allocation);
  return valid(allocation > 0);
}

// HIP 7.1's header does not have this value yet.
bool is_fabric(int handle_type) { return handle_type == kFabricHandleType; }

} // namespace

hipError_t hipInit(unsigned flags) {
  // The lock lasts as long as the process, as its queues do.
  static const int calls = open(setting("STANDIN_LOG", "").c_str(), O_RDONLY | O_CREAT, 0644);
  shares_gpus = calls >= 0 && flock(calls, LOCK_EX | LOCK_NB) != 0;
  if (shares_gpus)
    log("another process has the GPUs open");
  return devices().empty() ? hipErrorNoDevice : valid(flags == 0);
}

const char *hipGetErrorString(hipError_t error) { return error == hipErrorOutOfMemory ? "out of memory" : "refused"; }

hipError_t hipRuntimeGetVersion(int *version) {
  const int major = std::stoi(setting("STANDIN_HIP_MAJOR", to_string(HIP_VERSION_MAJOR).c_str()));
  *version = major * 10000000 + HIP_VERSION_MINOR * 100000;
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

hipError_t hipGetDevice(int *device) { return *device = current_device, hipSuccess; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  if (!is_device(device))
    return hipErrorInvalidDevice;
  *properties = {};
  snprintf(properties->name, sizeof properties->name, "Stand-in GPU");
  snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s:sramecc+:xnack-",
           devices()[device].arch.c_str());
  properties->totalGlobalMem = std::stoull(setting("STANDIN_MEMORY", to_string(kMemoryBytes).c_str()));
  properties->multiProcessorCount = devices()[device].cus;
  properties->warpSize = 64;
  properties->memoryClockRate = 1300000;
  properties->memoryBusWidth = 8192;
  properties->isLargeBar = 1;
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
  if (!is_device(device))
    return hipErrorInvalidDevice;
  // As if a release had put a new attribute before these two.
  if (setting("STANDIN_FAULT", "") == "renumbered" && attribute == hipDeviceAttributeMemoryClockRate)
    attribute = hipDeviceAttributeMemoryBusWidth;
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
      {hipDeviceAttributeMemoryPoolsSupported, setting("STANDIN_LACKS", "") != "pool"},
      {hipDeviceAttributeConcurrentManagedAccess, setting("STANDIN_LACKS", "") != "prefetch"},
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
  return provide(result, bytes, current_device, "hipMalloc " + to_string(bytes));
}

hipError_t hipExtMallocWithFlags(void **result, size_t bytes, unsigned flags) {
  const char *type = flags == hipDeviceMallocFinegrained ? "Finegrained"
                     : flags == hipDeviceMallocUncached  ? "Uncached"
                                                         : "?";
  return provide(result, bytes, current_device, std::string("hipExtMallocWithFlags ") + type);
}

hipError_t hipMallocManaged(void **result, size_t bytes, unsigned flags) {
  return flags == hipMemAttachGlobal ? provide(result, bytes, current_device, "hipMallocManaged", true)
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
  return provide(result, bytes, kHost, call);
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
  if (setting("STANDIN_FAULT", "") == "full fabric")
    return hipErrorOutOfMemory;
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
  *stream = reinterpret_cast<hipStream_t>(create_stream(std::stoul(setting("GPU_MAX_HW_QUEUES", "4"))));
  return valid(flags == hipStreamNonBlocking);
}

hipError_t hipExtStreamCreateWithCUMask(hipStream_t *stream, uint32_t words, const uint32_t *mask) {
  log("hipExtStreamCreateWithCUMask " + to_string(mask[0]));
  *stream = reinterpret_cast<hipStream_t>(create_stream());
  return valid(words == 1);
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
