#include "backends/cuda/hooks/calls/contexts.h"

#include <cstdlib>

#include "backends/cuda/contexts.h"
#include "backends/cuda/hooks/streams.h"
#include "backends/cuda/memory/pinned.h"
#include "backends/cuda/sharing/importer.h"

namespace millpond::cuda::hooks {
namespace {

/// The program's holds on a primary context. The library has one more.
struct Holds {
  Mutex mutex{LockRank::kHookedContexts};
  uint64_t count MILLPOND_GUARDED_BY(mutex) = 0;
  /// The context was there before the first, so some hold has passed no hook.
  bool has_unseen MILLPOND_GUARDED_BY(mutex) = false;
};
constinit std::array<Holds, kMaxDevices> all_holds;

/// The runtime lets go at exit, where giving pages back would only cost time.
constinit std::atomic<bool> is_exiting{false};

bool is_followed(CUdevice device) { return is_healthy() && device >= 0 && device < kMaxDevices; }

Error free_plain_blocks(ServedPool& served) {
  return catch_host_exhaustion([&] {
    for (const Address start : served.blocks().plain_blocks()) {
      served.deallocate(start, pool::AlreadyIdle{});
    }
    return Error::Ok;
  });
}

// Stream-ordered blocks outlive the context, as the driver's do.
Error end_context(Gpu& gpu) {
  unbind_all(gpu);
  MILLPOND_TRY(wait_for_device(gpu.device));
  MILLPOND_TRY(free_plain_blocks(gpu.served));
  sharing::close_all_blocks(gpu.device);
  if (ServedPool* pinned = served_pinned;
      pinned != nullptr && pinned_context() == gpu.device.context) {
    MILLPOND_TRY(free_plain_blocks(*pinned));
  }
  gpu.served.blocks().forgive(SIZE_MAX);
  gpu.peers = 0;
  return stop_device(gpu.device);
}

bool has_other_users(Gpu& gpu) {
  if (gpu.served.has_other_users()) {
    return true;
  }
  ServedPool* pinned = served_pinned;
  return pinned_context() == gpu.device.context && (pinned == nullptr || pinned->has_other_users());
}

// A device is also started by merely being waited for, which makes no `Gpu`.
Result<Gpu*> started_gpu(CUdevice device) {
  return started_device(device) != nullptr ? gpu_at(device) : nullptr;
}

// After a sticky error nothing is served again, and so the driver's call can go ahead.
Error end_context_of(CUdevice device) {
  const Result<Gpu*> gpu = started_gpu(device);
  const Error error = *gpu != nullptr ? end_context(**gpu) : gpu.error();
  return is_healthy() ? error : Error::Ok;
}

Result<DeviceIndex> device_of_current_context() {
  CUdevice device = 0;
  MILLPOND_TRY(check(driver().ctx_get_device(&device), "cuCtxGetDevice"));
  return device;
}

}  // namespace

CUresult retain_primary(Original<PFN_cuDevicePrimaryCtxRetain_v7000> original, CUcontext* context,
                        CUdevice device) {
  if (!is_followed(device)) {
    return original(context, device);
  }
  Holds& holds = all_holds[static_cast<size_t>(device)];
  const Locked locked(holds.mutex);
  unsigned flags = 0;
  int was_active = 0;
  if (holds.count == 0 && started_device(device) == nullptr) {
    unhooked.primary_ctx_get_state.load()(device, &flags, &was_active);
    holds.has_unseen = was_active != 0;
  }
  const CUresult result = original(context, device);
  if (result == CUDA_SUCCESS && holds.count++ == 0 && was_active == 0) {
    // Registered after the handlers of whoever took this hold, so it runs before them.
    (void)std::atexit([] { is_exiting = true; });
  }
  return result;
}

CUresult release_primary(OriginalOf<CUdevice> original, CUdevice device) {
  if (!is_followed(device) || is_exiting) {
    return original(device);
  }
  Holds& holds = all_holds[static_cast<size_t>(device)];
  const Locked locked(holds.mutex);
  Gpu* gpu = *started_gpu(device);
  // A program that uses the pool itself may count on the pool's hold.
  if (holds.count == 1 && !holds.has_unseen && gpu != nullptr && !has_other_users(*gpu)) {
    report(end_context_of(device));
  }
  const CUresult result = original(device);
  if (result == CUDA_SUCCESS && holds.count != 0) {
    --holds.count;
  }
  return result;
}

CUresult reset_primary(OriginalOf<CUdevice> original, CUdevice device) {
  if (!is_followed(device)) {
    return original(device);
  }
  const Locked locked(all_holds[static_cast<size_t>(device)].mutex);
  const Error error = end_context_of(device);
  return error == Error::Ok ? original(device) : to_result(error);
}

// The driver's call covers only its own blocks.
CUresult enable_peer(Original<PFN_cuCtxEnablePeerAccess_v4000> original, CUcontext owner,
                     unsigned flags) {
  const CUresult result = original(owner, flags);
  if (result != CUDA_SUCCESS || !has_driver()) {
    return result;
  }
  const Result<DeviceIndex> peer = device_of_current_context();
  const Result<Gpu*> gpu = peer.ok() ? in_context(owner, current_gpu) : peer.error();
  if (*gpu == nullptr || *peer >= kMaxDevices) {
    return to_result(gpu.error());
  }
  (*gpu)->peers |= uint64_t{1} << *peer;
  pool::DevicePool& pool = (*gpu)->served.pool();
  const Error error = pool.uses_virtual_memory() ? pool.enable_peer_access(*peer) : Error::Ok;
  return to_result(error == Error::Ok ? sharing::grant_imports_again((*gpu)->device) : error);
}

}  // namespace millpond::cuda::hooks
