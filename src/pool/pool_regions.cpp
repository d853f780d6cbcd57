// Regions: the memory of growable and shared buffers.

#include "core/profiler_range.h"
#include "pool/device/device_pool.h"

namespace millpond::pool {

Result<RegionHandle> DevicePool::open_region(size_t capacity, bool tagged) noexcept {
  if (capacity - 1 >= kMaxBlock) {
    return fail(Error::InvalidArgument, "a buffer cannot span %zu bytes; the range is 1 to %s",
                capacity, SizeText(kMaxBlock).c_str());
  }
  return locked([&](PoolLock&) -> Result<RegionHandle> {
    MILLPOND_TRY(require_virtual_memory(tagged ? "growable buffers" : "shared buffers"));
    const Result<DevicePool*> pool = tagged ? pool_for_this_thread() : this;
    MILLPOND_TRY(pool.error());
    MILLPOND_TRY((*pool)->state_.require_awake());
    const Result<Region*> region = (*pool)->state_.regions.open(capacity);
    MILLPOND_TRY(region.error());
    state_.commons.has_more_than_blocks.store(true);
    return RegionHandle{*pool, *region};
  });
}

Error DevicePool::resize_region(Region& region, size_t size) noexcept {
  const ProfilerRange profiled("resize a buffer");
  return locked([&](PoolLock& lock) {
    MILLPOND_TRY(state_.require_awake());
    Error error = Error::Ok;
    const size_t missing = excess(round_up(size, kGranule), region.committed());
    if (missing != 0) {
      error = with_room(
          lock, [&] { return missing; },
          [&] {
            MILLPOND_TRY(state_.require_awake());
            return missing >= kLargeGrowth && missing > state_.pages.headroom()
                       ? Error::MemoryAllocationFailed
                       : state_.regions.grow(region, size);
          });
    } else if (size < region.size && Regions::has_pages_past(region, size)) {
      MILLPOND_TRY(reclaimer_.wait_for_device(lock, "shrink a buffer"));
      MILLPOND_TRY(state_.require_awake());
      // A page that cannot be given back now goes at the next trim.
      report(state_.regions.shrink(region, size));
    } else {
      region.size = size;
    }
    recount();
    return error;
  });
}

Error DevicePool::share_region(Region& region, size_t size, int& descriptor,
                               bool writable) noexcept {
  return locked([&](PoolLock& lock) {
    const Error error = with_room(
        lock, [&] { return region.range.size(); },
        [&] { return state_.regions.share(region, size, descriptor, writable); });
    recount();
    return error;
  });
}

Error DevicePool::reap_regions() {
  Lane& quarantine = state_.lanes.quarantine();
  std::unique_lock guard(quarantine.lock);
  const Epoch completed = quarantine.timeline.completed();
  guard.unlock();
  return state_.regions.reap(completed);
}

Error DevicePool::close_region(Region& region) noexcept {
  if (state_.health.load() == Health::kForked) {
    return Error::Ok;
  }
  MILLPOND_TRY(cover_caller());
  return locked([&](PoolLock& lock) {
    const bool was_used = region.committed() != 0;
    {
      Lane& quarantine = state_.lanes.quarantine();
      const std::lock_guard guard(quarantine.lock);
      state_.regions.close(region, quarantine.timeline.stamp());
    }
    recount();
    if (state_.health.load() != Health::kGood) {
      return Error::Ok;
    }
    if (!was_used) {
      return state_.regions.remove(region);
    }
    if (state_.fences.knows_of_capture()) {
      return Error::Ok;
    }
    MILLPOND_TRY(reclaimer_.wait_for_device(lock, "free a buffer"));
    return reap_regions();
  });
}

}  // namespace millpond::pool
