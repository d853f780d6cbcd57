#include "pool/reclaimer.h"

#include <algorithm>
#include <chrono>

#include "core/failure.h"
#include "core/profiler_range.h"

namespace millpond::pool {
namespace {

constexpr size_t kLightHarvestFloor = 256 * kKiB;
/// With more lanes than this, quiet ones are recycled though their streams may be alive.
constexpr size_t kManyLanes = 32;
/// A lane that allocates twice in this time would want its memory back at once.
constexpr std::chrono::microseconds kBusyWatch{4};

uint64_t allocations_of(const Lane& lane) {
  return lane.allocations.load(std::memory_order_relaxed);
}

bool is_at_work(Lane& lane) {
  const std::lock_guard guard(lane.lock);
  return lane.of_framework && !lane.share_policy.is_resting(lane.timeline.newest());
}

}  // namespace

void Reclaimer::choose_lanes(const Lane* taker, Effort effort) {
  chosen_ = state_.lanes.active();
  std::erase(chosen_, taker);
  if (effort == Effort::kThorough) {
    return;
  }
  const auto is_anothers = [](const Lane* lane) {
    return lane->role == Lane::Role::kStream && lane->last_thread != this_thread();
  };
  bool any_moved = false;
  for (Lane* lane : chosen_) {
    const uint64_t count = allocations_of(*lane);
    lane->quiet = std::exchange(lane->sampled_allocations, count) == count;
    any_moved |= !lane->quiet && is_anothers(lane);
  }
  if (any_moved) {
    const auto until = std::chrono::steady_clock::now() + kBusyWatch;
    while (std::chrono::steady_clock::now() < until) {
      cpu_relax();
    }
  }
  std::erase_if(chosen_, [&](const Lane* lane) {
    return is_anothers(lane) &&
           (lane->visitors.load() != 0 || allocations_of(*lane) >= lane->sampled_allocations + 2);
  });
}

void Reclaimer::return_strays(Lane& lane) {
  std::unique_lock guard(lane.lock);
  // Others only append, and this runs under the pool's mutex, so the front stays put.
  size_t returned = 0;
  const auto forget_returned = [&] {
    lane.strays.erase(lane.strays.begin(), lane.strays.begin() + static_cast<ptrdiff_t>(returned));
    lane.stray_alarm = std::max(kMinStrayAlarm, 2 * lane.strays.size());
  };
  while (returned < lane.strays.size() &&
         lane.strays[returned].epoch <= lane.timeline.completed()) {
    const Stray stray = lane.strays[returned];
    guard.unlock();
    try {
      ledger_.return_slot(*stray.slab, stray.slot);
    } catch (const std::bad_alloc&) {
      guard.lock();
      forget_returned();
      throw;
    }
    guard.lock();
    ++returned;
  }
  forget_returned();
}

bool Reclaimer::harvest(Lane& lane, Effort effort) {
  Lane& shared = state_.lanes.shared();
  const std::scoped_lock both(lane.lock, shared.lock);
  const Epoch completed = lane.timeline.completed();
  const bool leaving = lane.role == Lane::Role::kDetached ||
                       (lane.role == Lane::Role::kStream && lane.quiet && lane.bindings == 0 &&
                        state_.lanes.active().size() > kManyLanes);
  const bool everything = leaving || effort == Effort::kThorough;

  lane.slabs.dissolve_empty(everything ? 0 : lane.slab_zone.end, completed);
  if (everything) {
    lane.slabs.for_each([&](Slab& slab) {
      if (slab.epoch <= completed) {
        shared.adopt(slab, lane);
      }
    });
  }
  const size_t before = lane.heap.bytes();
  const bool serves_stream = lane.role == Lane::Role::kStream;
  lane.heap.for_each(everything || !serves_stream ? 0 : kLightHarvestFloor,
                     [&](FreeList::Index index) {
                       const FreeBlock& block = lane.heap[index];
                       if (const Range idle{block.dirty(completed).end, block.end}; !idle.empty()) {
                         lane.give(index, idle, shared);
                       }
                     });
  const bool took = lane.heap.bytes() != before;
  if (took) {
    lane.lost_bytes = std::max(lane.lost_bytes, before - lane.heap.bytes());
    lane.was_harvested = serves_stream;
    lane.heap.forget_top();
  }
  const size_t threshold = state_.seal_threshold.load(std::memory_order_relaxed);
  lane.seal_policy.note_demand(lane.account.live(),
                               lane.timeline.needs_seal() && lane.heap.bytes() > 4 * threshold);

  if (leaving && lane.timeline.is_idle() && lane.heap.bytes() == 0 && lane.strays.empty() &&
      lane.visitors.load() == 0) {
    state_.lanes.retire(lane);
  }
  return took;
}

void Reclaimer::collect(const Lane* taker, Effort effort, Reach reach) {
  graphs_.release_unused();
  choose_lanes(taker, effort);
  if (reach == Reach::kUncontested && !state_.shares_apply) {
    state_.shares_apply =
        std::any_of(chosen_.begin(), chosen_.end(), [](Lane* lane) { return is_at_work(*lane); });
  }
  std::erase_if(chosen_, [&](Lane* lane) {
    if (!lane->of_framework || lane->role != Lane::Role::kStream || reach == Reach::kAll) {
      return false;
    }
    return reach == Reach::kNone || (lane->share_policy.is_contested() && is_at_work(*lane));
  });
  for (Lane* lane : chosen_) {
    std::unique_lock guard(lane->lock);
    lane->seal_from_afar();
    lane->timeline.poll();
    if (!lane->strays.empty()) {
      guard.unlock();
      return_strays(*lane);
    }
  }
  ledger_.settle();
  try {
    for (Lane* lane : chosen_) {
      if (harvest(*lane, effort) && reach == Reach::kUncontested && is_at_work(*lane)) {
        lane->share_policy.note_loss();
      }
    }
  } catch (const std::bad_alloc&) {
    state_.lanes.prune();
    throw;
  }
  state_.lanes.prune();
  Lane& shared = state_.lanes.shared();
  if (effort == Effort::kThorough) {
    const std::lock_guard guard(shared.lock);
    shared.slabs.dissolve_empty(0, 0);
  }
}

void Reclaimer::refresh() {
  graphs_.release_unused();
  for (Lane* lane : state_.lanes.active()) {
    {
      const std::lock_guard guard(lane->lock);
      lane->timeline.poll();
    }
    return_strays(*lane);
  }
  ledger_.settle();
}

bool Reclaimer::has_unfenced_frees() const {
  const std::vector<Lane*>& lanes = state_.lanes.active();
  return std::any_of(lanes.begin(), lanes.end(), [&](Lane* lane) {
    if (!lane->of_framework && lane->role != Lane::Role::kQuarantine) {
      return false;
    }
    const std::lock_guard guard(lane->lock);
    return lane->timeline.needs_seal();
  });
}

// The epochs end before the event is recorded, so that it covers every free in them.
void Reclaimer::fence_device() {
  if (!has_unfenced_frees() || state_.fences.knows_of_capture()) {
    return;
  }
  closed_.clear();
  for (Lane* lane : state_.lanes.active()) {
    if (lane->of_framework) {
      const std::lock_guard guard(lane->lock);
      closed_.push_back({lane, lane->timeline.close()});
    }
  }
  Lane& quarantine = state_.lanes.quarantine();
  std::unique_lock guard(quarantine.lock);
  const Epoch epoch = quarantine.timeline.stamp();
  if (quarantine.timeline.seal(nullptr) != Error::Ok) {
    return;
  }
  quarantine.unfenced_bytes = 0;
  const Event event = quarantine.timeline.event_for(epoch);
  guard.unlock();
  for (const FencePoint point : closed_) {
    const std::lock_guard each(point.lane->lock);
    point.lane->timeline.seal_with(event, point.epoch);
  }
}

void Reclaimer::fence_and_look() {
  fence_device();
  {
    Lane& quarantine = state_.lanes.quarantine();
    const std::lock_guard guard(quarantine.lock);
    quarantine.timeline.poll();
    if (quarantine.timeline.completed() != quarantine.timeline.sealed()) {
      return;
    }
  }
  for (Lane* lane : state_.lanes.active()) {
    if (lane->of_framework) {
      const std::lock_guard guard(lane->lock);
      lane->share_policy.note_rest(lane->timeline.sealed());
    }
  }
}

bool Reclaimer::wait_for(FencePoint point, PoolLock& lock) {
  const ProfilerRange profiled("wait for the device");
  Lane& lane = *point.lane;
  std::unique_lock guard(lane.lock);
  if (point.epoch > lane.timeline.sealed()) {
    lane.seal_from_afar();
  }
  const Event event = lane.timeline.event_for(point.epoch);
  if (event == nullptr) {
    return point.epoch <= lane.timeline.completed();
  }
  ++lane.timeline.calls;
  guard.unlock();
  lock.unlock();
  const Error error = state_.fences.wait_on_host(event.get());
  lock.lock();
  guard.lock();
  if (error == Error::Ok) {
    lane.timeline.complete(point.epoch);
  }
  return error == Error::Ok;
}

Error Reclaimer::wait_for_device(PoolLock& lock, const char* action) {
  MILLPOND_TRY(state_.fences.cover_calling_context());
  Lane& quarantine = state_.lanes.quarantine();
  std::unique_lock guard(quarantine.lock);
  const FencePoint device{&quarantine, quarantine.timeline.stamp()};
  if (const Error error = quarantine.timeline.seal(nullptr); error != Error::Ok) {
    return fail_in_driver(error, last_driver_error(), "cannot %s: %s", action,
                          last_error_message());
  }
  quarantine.unfenced_bytes = 0;
  guard.unlock();
  return wait_for(device, lock) ? Error::Ok : last_error();
}

Error Reclaimer::quiesce(PoolLock& lock) {
  graphs_.release_unused();
  std::vector<FencePoint> sealed;
  std::vector<FencePoint> unsealed;
  const bool can_fence = !state_.fences.knows_of_capture();
  for (Lane* lane : state_.lanes.active()) {
    const std::lock_guard guard(lane->lock);
    lane->seal_from_afar();
    const bool covered = can_fence && lane->timeline.domain() == nullptr;
    ledger_.set_aside(*lane, covered ? lane->timeline.newest() : lane->timeline.sealed());
    if (lane->timeline.sealed() > lane->timeline.completed()) {
      sealed.push_back({lane, lane->timeline.sealed()});
    }
    if (lane->timeline.needs_seal() && covered) {
      unsealed.push_back({lane, lane->timeline.close()});
    }
  }

  if (!unsealed.empty()) {
    if (const Error error = wait_for_device(lock, "wait for the device"); error != Error::Ok) {
      // A capture may have been announced since the check above.
      return error == Error::InvalidState && state_.health.load() == Health::kGood ? Error::Ok
                                                                                   : error;
    }
    for (const FencePoint point : unsealed) {
      const std::lock_guard each(point.lane->lock);
      point.lane->timeline.complete(point.epoch);
    }
  }
  for (const FencePoint point : sealed) {
    if (!wait_for(point, lock)) {
      return last_error();
    }
  }
  return Error::Ok;
}

Error Reclaimer::take_idle_pages(size_t enough) {
  Lane& shared = state_.lanes.shared();
  const std::lock_guard guard(shared.lock);
  std::vector<Range> idle;
  std::vector<FreeList::Index> blocks;
  shared.heap.for_each(0, [&](FreeList::Index index) {
    if (Range pages = state_.backing.whole_pages_in(shared.heap[index]);
        !pages.empty() && enough != 0) {
      pages = state_.backing.pages_around({pages.end - std::min(enough, pages.size()), pages.end});
      enough = excess(enough, pages.size());
      idle.push_back(pages);
      blocks.push_back(index);
    }
  });
  MILLPOND_TRY(state_.views.unmap_aliases(idle));
  shared.heap.reserve(idle.size());
  for (size_t i = 0; i < idle.size(); ++i) {
    shared.heap.cut(blocks[i], idle[i]);
    state_.backing.disuse(idle[i]);
  }
  shared.heap.forget_top();
  return Error::Ok;
}

Error Reclaimer::release_idle_pages(PoolLock& lock, size_t enough) {
  const ProfilerRange profiled("give back pages");
  MILLPOND_TRY(guards_.flush(0));
  // Freeing a plain allocation waits for the whole device, which a capture forbids.
  if (state_.backing.virtual_pages() == nullptr && state_.fences.knows_of_capture()) {
    return Error::Ok;
  }
  MILLPOND_TRY(state_.views.clear());
  MILLPOND_TRY(take_idle_pages(enough));
  const Error error = state_.backing.release_unused(lock, state_.fences);
  state_.update_seal_threshold();
  return error;
}

}  // namespace millpond::pool
