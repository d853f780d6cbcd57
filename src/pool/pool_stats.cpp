// Statistics, trims and limits. Each public call covers the device's tags too.

#include <algorithm>

#include "pool/device/device_pool.h"

namespace millpond::pool {

PoolStats DevicePool::measure() {
  PoolStats stats;
  stats.live_bytes = state_.regions.live_bytes();
  stats.pending_bytes = excess(state_.regions.mapper.tally.bytes(), stats.live_bytes);
  for (const auto& lane : state_.lanes.all()) {
    const std::lock_guard guard(lane->lock);
    stats.live_bytes += lane->account.live();
    stats.allocations += lane->allocations.load(std::memory_order_relaxed);
    stats.fence_calls += lane->timeline.calls;
    if (lane->role == Lane::Role::kGraph) {
      stats.graph_bytes += lane->heap.bytes();
    } else {
      stats.pending_bytes += lane->pending_bytes();
    }
  }
  for (const auto& [address, record] : ledger_.freed()) {
    const bool for_graph = record.has_living_home() || record.hold.waits_for_graphs();
    (for_graph ? stats.graph_bytes : stats.pending_bytes) += record.size;
  }
  stats.peak_live_bytes = std::max(state_.gauge.peak_with_outside(), stats.live_bytes);
  if (state_.phase == Phase::kAsleep) {
    stats.asleep_bytes = std::exchange(stats.live_bytes, 0) + std::exchange(stats.graph_bytes, 0);
    stats.pending_bytes = 0;
    stats.peak_live_bytes = peak_restarts_at_wake_ ? 0 : stats.peak_live_bytes;
  }
  stats.reserved_bytes = state_.reserved.bytes();
  stats.peak_reserved_bytes = state_.reserved.peak();
  stats.cached_bytes =
      excess(stats.reserved_bytes, stats.live_bytes + stats.pending_bytes + stats.graph_bytes);
  stats.limit_bytes = state_.commons.limit;
  stats.memory_calls = state_.backing.mapper.calls + state_.regions.mapper.calls;
  return stats;
}

PoolStats DevicePool::measure_device() {
  PoolStats total = root_->measure();
  for (DevicePool* pool = root_->next_.load(); pool != nullptr; pool = pool->next_.load()) {
    const PoolStats part = pool->measure();
    for (const auto bytes :
         {&PoolStats::live_bytes, &PoolStats::reserved_bytes, &PoolStats::cached_bytes,
          &PoolStats::pending_bytes, &PoolStats::graph_bytes, &PoolStats::asleep_bytes}) {
      total.*bytes += part.*bytes;
    }
    total.allocations += part.allocations;
    total.memory_calls += part.memory_calls;
    total.fence_calls += part.fence_calls;
  }
  total.peak_live_bytes = std::max(total.peak_live_bytes, total.live_bytes);
  total.peak_reserved_bytes = state_.commons.reserved.peak();
  return total;
}

// The figures are true without this, only staler.
void DevicePool::refresh() noexcept {
  (void)catch_host_exhaustion([&] {
    reclaimer_.refresh();
    return Error::Ok;
  });
}

Result<PoolStats> DevicePool::stats() noexcept {
  return locked([&](PoolLock&) -> Result<PoolStats> {
    for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
      pool->refresh();
    }
    return measure_device();
  });
}

Error DevicePool::reset_peaks() noexcept {
  return locked([&](PoolLock&) {
    for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
      pool->state_.gauge.reset_peak();
      pool->state_.reserved.reset_peak();
      pool->peak_restarts_at_wake_ = pool->state_.phase == Phase::kAsleep;
    }
    state_.commons.reserved.reset_peak();
    return Error::Ok;
  });
}

Error DevicePool::trim_own(PoolLock& lock) {
  if (state_.health.load(std::memory_order_relaxed) != Health::kGood) {
    return state_.fences.halt_reason();
  }
  MILLPOND_TRY(reclaimer_.quiesce(lock));
  reclaimer_.collect(nullptr, Reclaimer::Effort::kThorough);
  state_.views.forget_history();
  state_.shares_apply = false;
  for (Lane* lane : state_.lanes.active()) {
    lane->share_policy = {};
  }
  MILLPOND_TRY(reap_regions());
  return reclaimer_.release_idle_pages(lock);
}

Error DevicePool::trim_all(PoolLock& lock) {
  for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
    MILLPOND_TRY(pool->trim_own(lock));
  }
  return Error::Ok;
}

Error DevicePool::trim() noexcept {
  return locked([&](PoolLock& lock) {
    MILLPOND_TRY(trim_all(lock));
    for (DevicePool* pool = next_.load(); pool != nullptr; pool = pool->next_.load()) {
      const Phase phase = pool->state_.phase;
      if (phase == Phase::kAsleep) {
        pool->sleeper_.forget_contents_if_all_are_freed();
      }
      if (phase != Phase::kFallingAsleep) {
        pool->sleeper_.release_host_memory(lock, true);
      }
    }
    return Error::Ok;
  });
}

Error DevicePool::set_limit(size_t limit) noexcept {
  return locked([&](PoolLock& lock) {
    const Tally& reserved = state_.commons.reserved;
    const PageMap& pages = state_.backing.pages();
    const auto is_coarse = [&](const auto& page) {
      return page.second.size > Growth::largest_page(limit);
    };
    if (reserved.bytes() > limit) {
      MILLPOND_TRY(trim_all(lock));
    } else if (state_.moves_pages() && std::any_of(pages.begin(), pages.end(), is_coarse)) {
      // Only whole pages move, so a tight limit needs fine ones.
      reclaimer_.collect(nullptr, Reclaimer::Effort::kThorough);
      MILLPOND_TRY(reclaimer_.release_idle_pages(lock));
    }
    if (reserved.bytes() > limit) {
      return fail(Error::InvalidState,
                  "cannot lower the limit to %s: %s stay reserved for %s that are live",
                  SizeText(limit).c_str(), SizeText(reserved.bytes()).c_str(),
                  SizeText(device_live_bytes()).c_str());
    }
    state_.commons.limit = limit;
    return Error::Ok;
  });
}

Error DevicePool::shrink_cache(size_t limit) noexcept {
  return locked([&](PoolLock& lock) {
    const auto cached = [&] {
      return excess(state_.backing.reserved(), state_.lanes.live_bytes());
    };
    if (cached() <= limit || state_.fences.knows_of_capture() ||
        state_.health.load() != Health::kGood) {
      return Error::Ok;
    }
    MILLPOND_TRY(reclaimer_.quiesce(lock));
    reclaimer_.collect(nullptr, Reclaimer::Effort::kThorough);
    return reclaimer_.release_idle_pages(lock, excess(cached(), limit));
  });
}

}  // namespace millpond::pool
