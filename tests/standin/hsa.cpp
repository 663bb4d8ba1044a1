// A stand-in for libhsa-runtime64. ROCm's own headers check its signatures, layouts and constants.
#include <hsa/hsa_ext_amd.h>

#include <atomic>
#include <thread>

#include "calls.h"

using namespace standin;
using std::to_string;

namespace {

// Unlike HIP's indices on purpose.
constexpr uint64_t kFirstAgent = 100;
constexpr int kEngines = 4;

std::atomic<hsa_signal_value_t> *own(hsa_signal_t signal) {
  return reinterpret_cast<std::atomic<hsa_signal_value_t> *>(signal.handle);
}

bool owns(hsa_agent_t agent, const void *address, size_t bytes, int *owner) {
  return find_owner(address, bytes, owner) && agent.handle == kFirstAgent + *owner;
}

} // namespace

hsa_status_t hsa_init() { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_status_string(hsa_status_t, const char **text) { return *text = "refused", HSA_STATUS_SUCCESS; }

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
    copy_through_hsa(from_owner != kHost ? from_owner : to_owner, {to, from, bytes});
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
