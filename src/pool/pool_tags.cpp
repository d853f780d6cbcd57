// The pools of tags: finding them, passing calls on to them, and their sleep.

#include "core/profiler_range.h"
#include "pool/device/device_pool.h"

namespace millpond::pool {

Result<DevicePool*> DevicePool::pool_of_tag(TagName name) {
  for (DevicePool* pool = next_.load(); pool != nullptr; pool = pool->next_.load()) {
    if (pool->state_.options.tag == name) {
      return pool;
    }
  }
  MILLPOND_TRY(require_virtual_memory("tags"));
  Options options = state_.options;
  options.tag = name;
  auto pool = std::make_unique<DevicePool>(options, state_.pages, state_.backing.virtual_pages(),
                                           state_.fences, stash_, this);
  if (!pool->uses_virtual_memory()) {
    return fail(Error::MemoryAllocationFailed, "no addresses are left for the tag \"%s\"", name);
  }
  pool->next_.store(next_.load());
  next_.store(pool.get());
  state_.commons.has_more_than_blocks.store(true);
  return pool.release();
}

Result<DevicePool*> DevicePool::pool_for_this_thread() {
  const TagName name = current_tag();
  return name != nullptr && uses_virtual_memory() ? pool_of_tag(name) : this;
}

DevicePool* DevicePool::tagged_pool_at(Address address) const noexcept {
  DevicePool* pool = root_ == this ? next_.load(std::memory_order_acquire) : nullptr;
  while (pool != nullptr && !pool->state_.backing.range().contains({address, address + 1})) {
    pool = pool->next_.load(std::memory_order_acquire);
  }
  return pool;
}

size_t DevicePool::live_bytes() const {
  return state_.lanes.live_bytes() + state_.regions.live_bytes();
}

void DevicePool::recount() {
  state_.gauge.set_outside(state_.regions.live_bytes());
  size_t outside = root_->state_.regions.live_bytes();
  for (DevicePool* pool = root_->next_.load(); pool != nullptr; pool = pool->next_.load()) {
    outside += pool->state_.phase != Phase::kAsleep ? pool->live_bytes() : 0;
  }
  root_->state_.gauge.set_outside(outside);
}

Error DevicePool::recount_after(Error outcome) noexcept {
  (void)locked([&](PoolLock&) {
    recount();
    return Error::Ok;
  });
  return outcome;
}

Result<void*> DevicePool::allocate_tagged(size_t size, size_t alignment, StreamHandle stream,
                                          const StreamState* named) noexcept {
  const Result<DevicePool*> found = locked([&](PoolLock& lock) {
    const Result<DevicePool*> pool = pool_for_this_thread();
    if (pool.ok() && size <= kMaxBlock &&
        size > excess((*pool)->state_.reserved.bytes(), (*pool)->live_bytes())) {
      const bool may_fence =
          stream == nullptr || (named != nullptr && !*state_.fences.is_capturing(stream));
      give_way(size, may_fence, lock);
    }
    return pool;
  });
  MILLPOND_TRY(found.error());
  const Result<void*> block = (*found)->allocate_slowly(size, alignment, stream, named);
  (void)(*found)->recount_after(Error::Ok);
  return block;
}

Result<PoolStats> DevicePool::tag_stats(TagName name) noexcept {
  return locked([&](PoolLock&) -> Result<PoolStats> {
    const Result<DevicePool*> pool = pool_of_tag(name);
    MILLPOND_TRY(pool.error());
    (*pool)->refresh();
    return (*pool)->measure();
  });
}

Error DevicePool::fall_asleep(bool keep, PoolLock& lock) {
  MILLPOND_TRY(reclaimer_.wait_for_device(lock, "put a tag to sleep"));
  MILLPOND_TRY(trim_own(lock));
  if (keep) {
    return sleeper_.save(lock);
  }
  sleeper_.release_host_memory(lock, true);
  return Error::Ok;
}

Error DevicePool::sleep(TagName name, bool keep) noexcept {
  const ProfilerRange profiled("sleep");
  return locked([&](PoolLock& lock) {
    const Result<DevicePool*> found = pool_of_tag(name);
    MILLPOND_TRY(found.error());
    if (state_.commons.pages_stay) {
      return fail(Error::NotSupported, "pages that are set up for RDMA cannot sleep");
    }
    DevicePool& pool = **found;
    std::atomic<Phase>& phase = pool.state_.phase;
    if (phase == Phase::kAwake) {
      phase = Phase::kFallingAsleep;
      const Error error = catch_host_exhaustion([&] { return pool.fall_asleep(keep, lock); });
      phase = error == Error::Ok ? Phase::kAsleep : Phase::kAwake;
      MILLPOND_TRY(error);
      recount();
    } else if (phase == Phase::kFallingAsleep || pool.state_.reserved.bytes() == 0) {
      return pool.state_.require_awake();
    }
    return pool.sleeper_.vacate();
  });
}

Error DevicePool::wake(TagName name) noexcept {
  const ProfilerRange profiled("wake");
  return locked([&](PoolLock& lock) {
    const Result<DevicePool*> found = pool_of_tag(name);
    MILLPOND_TRY(found.error());
    DevicePool& pool = **found;
    const auto require_asleep = [&] {
      return pool.state_.phase == Phase::kAsleep
                 ? Error::Ok
                 : fail(Error::InvalidState, "the tag \"%s\" is not asleep", name);
    };
    MILLPOND_TRY(require_asleep());
    // What was freed meanwhile needs no memory.
    MILLPOND_TRY(pool.trim_own(lock));
    const auto restore = [&] {
      MILLPOND_TRY(require_asleep());
      return pool.sleeper_.restore();
    };
    const auto missing_bytes = [&] { return pool.sleeper_.missing_bytes(); };
    MILLPOND_TRY(with_room(lock, missing_bytes, restore));
    pool.state_.phase = Phase::kAwake;
    pool.recount();
    if (std::exchange(pool.peak_restarts_at_wake_, false)) {
      pool.state_.gauge.reset_peak();
    }
    pool.sleeper_.release_host_memory(lock, false);
    return Error::Ok;
  });
}

}  // namespace millpond::pool
