#pragma once

#include <atomic>
#include <mutex>

#include "pool/backing.h"
#include "pool/fences.h"
#include "pool/labels.h"
#include "pool/lanes.h"
#include "pool/live_gauge.h"
#include "pool/options.h"
#include "pool/pages.h"
#include "pool/views.h"

namespace millpond::pool {

/// The pool's mutex, held. A function that takes it by reference may let go of it to wait.
using PoolLock = std::unique_lock<std::mutex>;

/// What the parts of a pool share. Locks are taken in the order: `mutex`, lanes, the gauge.
struct State {
  State(const Options& start, Pages& source, VirtualPages* virtual_pages, Fences& fence_source)
      : fences(fence_source),
        health(fence_source.health()),
        backing(source,
                start.virtual_memory && start.debug == DebugMode::kOff ? virtual_pages : nullptr,
                labels),
        lanes(labels, backing.slab_zone(), fence_source, gauge),
        options(start),
        pages(source),
        views(backing) {}

  /// How much a quarantine or a raw stream may hold unsealed before it is worth an event.
  void update_seal_threshold() {
    seal_threshold.store(std::max(backing.reserved() / 64, kGranule), std::memory_order_relaxed);
  }

  Fences& fences;
  const std::atomic<Health>& health;
  std::atomic<size_t> seal_threshold{kGranule};
  /// Set when so many slots or records wait in the quarantine that it should be fenced early.
  std::atomic<bool> quarantine_is_crowded{false};
  LabelTable labels;
  LiveGauge gauge;
  Backing backing;
  Lanes lanes;

  alignas(64) std::mutex mutex;
  Options options;
  Pages& pages;
  Views views;
};

}  // namespace millpond::pool
