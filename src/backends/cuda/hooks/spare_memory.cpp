#include "backends/cuda/hooks/spare_memory.h"

#include <chrono>

#include "backends/cuda/contexts.h"
#include "backends/cuda/hooks/ordered_pools.h"

namespace millpond::cuda::hooks {
namespace {

using Clock = std::chrono::steady_clock;

/// Asking the driver what is free takes several times as long as a free.
struct LastAnswer {
  SpinLock lock{LockRank::kLastSpinLock};
  Clock::time_point time MILLPOND_GUARDED_BY(lock);
  size_t reserved MILLPOND_GUARDED_BY(lock) = 0;
  size_t free MILLPOND_GUARDED_BY(lock) = 0;
};
constinit std::array<LastAnswer, kMaxDevices> last_answers;

size_t free_on_device(Gpu& gpu) {
  constexpr std::chrono::milliseconds kStale{5};
  LastAnswer& last = last_answers[static_cast<size_t>(gpu.index)];
  const size_t reserved = gpu.served.pool().reserved_bytes();
  const Clock::time_point now = Clock::now();
  if (const Locked locked(last.lock); last.reserved == reserved && now - last.time < kStale) {
    return last.free;
  }
  const size_t free = gpu.device.pages.free_bytes();
  const Locked locked(last.lock);
  last.time = now;
  last.reserved = reserved;
  return last.free = free;
}

bool is_at_rest(CudaDevice& device) {
  bool is_done = false;
  (void)with_event(device.context, [&](CUevent event) {
    MILLPOND_TRY(device.fences.record_device(event));
    is_done = device.fences.is_done(event);
    return Error::Ok;
  });
  return is_done;
}

void give_back(Gpu& gpu, size_t bytes) {
  if (bytes < kGranule) {
    return;
  }
  const bool may_wait = is_at_rest(gpu.device);
  const size_t given = *gpu.served.pool().give_back(bytes, may_wait);
  // On a device at rest, what did not go back lies between live blocks, and never will.
  gpu.served.blocks().forgive(may_wait ? std::max(given, bytes) : given);
  if (!may_wait && given < bytes) {
    gpu.has_new_frees = true;
  }
}

size_t bytes_owed(Gpu& gpu) {
  const size_t owed = gpu.served.blocks().counts().owed;
  return owed < kGranule ? 0 : excess(owed, bytes_kept_by_thresholds(gpu));
}

}  // namespace

void give_back_spare(Gpu& gpu) noexcept {
  gpu.has_new_frees.store(false, std::memory_order_relaxed);
  if (gpu.keeps_pages) {
    // The hooks take no more blocks. If nobody else does, no address will get another page.
    if (const size_t owed = gpu.served.blocks().counts().owed;
        owed >= kGranule && !gpu.served.has_other_users()) {
      give_back(gpu, owed);
    }
  } else if (const size_t owed = bytes_owed(gpu); owed != 0) {
    const size_t free = free_on_device(gpu);
    const size_t last = std::min(kGiB, gpu.device.pages.total_bytes() / 8);
    give_back(gpu, excess(std::max((free + owed) / 2, std::min(free + owed, last)), free));
  }
}

void give_back_all(Gpu& gpu) noexcept {
  gpu.keeps_pages ? give_back_spare(gpu) : give_back(gpu, bytes_owed(gpu));
}

bool make_room() noexcept {
  bool made_some = false;
  for (DeviceIndex index = 0; index < kMaxDevices && is_healthy(); ++index) {
    if (CudaDevice* device = started_device(index)) {
      const size_t before = device->pool.reserved_bytes();
      made_some |=
          device->pool.trim_device_memory() == Error::Ok && device->pool.reserved_bytes() < before;
    }
  }
  return made_some;
}

}  // namespace millpond::cuda::hooks
