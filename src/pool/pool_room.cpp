// How the pools and regions of one device make room for each other.

#include "pool/device/device_pool.h"

namespace millpond::pool {
namespace {

/// As a divisor of the peak of live bytes. Giving up pages costs the main pool its views, so it
/// does so in steps of this share.
constexpr size_t kSlack = 32;

}  // namespace

size_t DevicePool::device_live_bytes() const {
  return root_->state_.lanes.live_bytes() + root_->state_.gauge.outside();
}

void DevicePool::give_way(size_t size, bool may_fence, PoolLock& lock) {
  const size_t peak = std::max(state_.gauge.peak_with_outside(), device_live_bytes() + size);
  const size_t surplus = excess(state_.commons.reserved.bytes() + size, peak);
  const size_t idle = excess(state_.backing.reserved(), state_.lanes.live_bytes());
  if (std::min(surplus, idle) > std::max(peak / kSlack, kMinPool) && !state_.commons.pages_stay) {
    if (may_fence) {
      reclaimer_.fence_device();
    }
    reclaimer_.collect(nullptr, Reclaimer::Effort::kLight);
    (void)reclaimer_.release_idle_pages(lock, std::min(surplus, size + peak / kSlack));
  }
}

bool DevicePool::could_fit(size_t size) const {
  const size_t most =
      std::min(state_.commons.limit, state_.commons.reserved.bytes() + state_.pages.headroom());
  return device_live_bytes() + size <= most;
}

bool DevicePool::trim_others(const DevicePool* except, size_t size, PoolLock& lock) {
  const size_t before = state_.commons.reserved.bytes();
  if (!state_.commons.has_more_than_blocks || !could_fit(size)) {
    return false;
  }
  for (DevicePool* pool = root_; pool != nullptr; pool = pool->next_.load()) {
    (void)(pool != except && !state_.commons.pages_stay ? pool->trim_own(lock)
                                                        : pool->reap_regions());
  }
  return state_.commons.reserved.bytes() < before;
}

Error DevicePool::with_room(PoolLock& lock, const std::function<size_t()>& size,
                            const std::function<Error()>& attempt) {
  const auto try_once = [&] {
    if (state_.health.load() != Health::kGood) {
      return state_.fences.halt_reason();
    }
    return size() <= state_.room() ? attempt() : Error::MemoryAllocationFailed;
  };
  root_->give_way(size(), false, lock);
  for (uint32_t retries = 0;; ++retries) {
    Error error = try_once();
    if (error == Error::MemoryAllocationFailed && trim_others(nullptr, size(), lock)) {
      error = try_once();
    }
    if (error != Error::MemoryAllocationFailed || !handler_wants_retry(size(), retries, lock)) {
      return error;
    }
  }
}

}  // namespace millpond::pool
