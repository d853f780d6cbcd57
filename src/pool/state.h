#pragma once

#include <atomic>
#include <mutex>

#include "backend/fences.h"
#include "backend/pages.h"
#include "core/failure.h"
#include "pool/backing.h"
#include "pool/blocks/block_map.h"
#include "pool/lanes.h"
#include "pool/live_gauge.h"
#include "pool/options.h"
#include "pool/regions.h"
#include "pool/views.h"

namespace millpond::pool {

/// The pool's mutex, held. A function that takes it by reference may let go of it to wait.
using PoolLock = std::unique_lock<std::mutex>;

/// What a device's main pool shares with the pools of its tags. `mutex` guards it, and is the mutex
/// of them all.
struct Commons {
  alignas(64) std::mutex mutex;
  size_t limit = kNoLimit;
  Tally reserved;
  /// For RDMA: no page gets a second address, and only the user's own calls give one back.
  bool pages_stay = false;
  /// Set for good with the first tag or region. Read with no lock.
  alignas(64) std::atomic<bool> has_more_than_blocks{false};
};

enum class Phase : uint8_t { kAwake, kFallingAsleep, kAsleep };

/// What the parts of a pool share. Locks are taken in the order: `mutex`, lanes, the gauge.
struct State {
  State(const Options& start, Pages& source, VirtualPages* virtual_pages, Fences& fence_source,
        Commons& shared)
      : fences(fence_source),
        health(fence_source.health()),
        reserved(&shared.reserved),
        backing(source,
                start.virtual_memory && start.debug == DebugMode::kOff ? virtual_pages : nullptr,
                start.tag == nullptr ? 4 : 2, labels, reserved),
        lanes(labels, backing.slab_zone(), fence_source, gauge),
        commons(shared),
        mutex(shared.mutex),
        options(start),
        pages(source),
        views(backing),
        regions(backing.virtual_pages(), reserved) {}

  /// A tag's pages have one address each, which keeps its sleep simple.
  [[nodiscard]] bool moves_pages() const {
    return backing.virtual_pages() != nullptr && options.tag == nullptr && !commons.pages_stay;
  }

  /// What the limit leaves.
  [[nodiscard]] size_t room() const { return excess(commons.limit, commons.reserved.bytes()); }

  [[nodiscard]] Error require_awake() const {
    return phase.load() == Phase::kAwake
               ? Error::Ok
               : fail(Error::InvalidState, "the tag \"%s\" is asleep; wake it first", options.tag);
  }

  /// How much a quarantine or a raw stream may hold unsealed before it is worth an event.
  void update_seal_threshold() {
    seal_threshold.store(std::max(backing.reserved() / 64, kGranule), std::memory_order_relaxed);
  }

  Fences& fences;
  const std::atomic<Health>& health;
  std::atomic<size_t> seal_threshold{kGranule};
  /// Set when so many slots or records wait in the quarantine that it should be fenced early.
  std::atomic<bool> quarantine_is_crowded{false};
  BlockMap labels;
  LiveGauge gauge;
  /// Of `backing` and `regions`.
  alignas(64) Tally reserved;
  Backing backing;
  Lanes lanes;

  Commons& commons;
  std::mutex& mutex;
  Options options;
  Pages& pages;
  Views views;
  Regions regions;
  /// A framework's stream has wanted the memory of another that was at work, so each keeps to
  /// its share.
  bool shares_apply = false;
  /// Written under the mutex.
  std::atomic<Phase> phase{Phase::kAwake};
};

}  // namespace millpond::pool
