// The frees that a lane could not take by itself, and declared uses.

#include "core/containers.h"
#include "pool/device/device_pool.h"

namespace millpond::pool {
namespace {

Error not_live(Address address, const char* action) {
  return fail(Error::InvalidArgument,
              "cannot %s %p: it is not the start of a live block of this allocator (a double free, "
              "or a foreign pointer)",
              action, to_pointer(address));
}

// Frees a block that `owner` counts onto another lane, and returns its size, or 0 if it is not
// live.
size_t free_across(Address address, BlockEntry label, Lane& owner, Lane& lane, size_t& merged) {
  size_t size = 0;
  if (label.kind() == BlockEntry::kLive && address % kCell == 0) {
    lane.heap.reserve();
    size = label.size();
    merged = lane.put({address, address + size});
  } else if (const uint64_t slot =
                 label.kind() == BlockEntry::kSlab ? label.slab()->live_slot_at(address) : 0) {
    reserve_more(lane.strays, 1);
    size = label.slab()->slot_size;
    label.slab()->live_slots ^= slot;
    lane.strays.push_back({label.slab(), slot, lane.timeline.stamp()});
  }
  owner.account.refund(size);
  return size;
}

}  // namespace

// Keeps the lists of what waits on a lane short. The free has already happened.
void DevicePool::tend(Lane& lane, StreamHandle stream) noexcept {
  if (stream == nullptr) {
    state_.quarantine_is_crowded.store(true, std::memory_order_relaxed);
    return;
  }
  (void)locked([&](PoolLock&) {
    {
      const std::lock_guard guard(lane.lock);
      (void)lane.timeline.seal(stream);
      lane.timeline.poll();
    }
    reclaimer_.return_strays(lane);
    if (ledger_.is_crowded()) {
      reclaimer_.collect(&lane, Reclaimer::Effort::kLight);
    }
    return Error::Ok;
  });
}

bool DevicePool::free_by_label(Address address, Lane& lane, StreamHandle stream) {
  for (;;) {
    const BlockEntry label = state_.labels.find(address);
    if (label.kind() != BlockEntry::kLive && label.kind() != BlockEntry::kSlab) {
      return false;
    }
    Lane& owner = state_.lanes.by_id(label.cache());
    std::unique_lock own(lane.lock, std::defer_lock);
    std::unique_lock other(owner.lock, std::defer_lock);
    if (&owner == &lane) {
      own.lock();
    } else {
      std::lock(own, other);
    }
    // A slab may have changed hands before the lock was had.
    if (state_.labels.get(address) != label) {
      continue;
    }

    const size_t before = lane.heap.bytes();
    size_t merged = 0;
    if (&owner == &lane) {
      if (!lane.deallocate(address, merged)) {
        return false;
      }
    } else {
      const size_t size = free_across(address, label, owner, lane, merged);
      if (size == 0) {
        return false;
      }
      lane.unfenced_bytes += size;
      other.unlock();
    }
    const size_t threshold = state_.seal_threshold.load(std::memory_order_relaxed);
    if (stream != nullptr && !lane.recordable &&
        lane.seal_policy.wants_event(before, lane.heap.bytes(), merged, lane.account.live(),
                                     threshold)) {
      (void)lane.timeline.seal(stream);
    }
    if (lane.strays.size() > lane.stray_alarm) {
      own.unlock();
      tend(lane, stream);
    }
    return true;
  }
}

Error DevicePool::free_by_record(Address address, Lane& lane, StreamHandle stream) {
  PoolLock lock(state_.mutex);
  const Record* record = ledger_.track(address);
  if (record == nullptr) {
    return not_live(address, "free");
  }
  const size_t size = record->size;
  const size_t waiting = ledger_.freed().size();
  std::vector<FencePoint> points;
  if (state_.options.debug != DebugMode::kOff) {
    points = record->hold.points();
    reserve_more(points, 1);
  }
  ledger_.free_on(address, lane);

  std::unique_lock guard(lane.lock);
  const size_t threshold = state_.seal_threshold.load(std::memory_order_relaxed);
  const bool deferred = ledger_.freed().size() != waiting;
  if (stream != nullptr && !lane.recordable &&
      (deferred || lane.seal_policy.wants_event(SIZE_MAX, lane.heap.bytes(), size,
                                                lane.account.live(), threshold))) {
    (void)lane.timeline.seal(stream);
  }
  const FencePoint here{&lane, lane.timeline.newest()};
  guard.unlock();

  if (state_.options.debug != DebugMode::kOff) {
    // Waiting here puts the report of an overrun at the free of the guilty block.
    if (stream == nullptr) {
      reclaimer_.fence_device();
    }
    points.push_back(here);
    for (const FencePoint point : points) {
      reclaimer_.wait_for(point, lock);
    }
    ledger_.settle();
  } else if (ledger_.is_crowded()) {
    lock.unlock();
    tend(lane, stream);
  }
  return Error::Ok;
}

Error DevicePool::free_on_lane(Address address, Lane& lane, StreamHandle stream) {
  return free_by_label(address, lane, stream) ? Error::Ok : free_by_record(address, lane, stream);
}

// The caller cannot act on a failed free, so a passing fault gets a second try.
Error DevicePool::cover_caller() noexcept {
  if (state_.fences.cover_calling_context() == Error::Ok) [[likely]] {
    return Error::Ok;
  }
  const Error error = state_.fences.cover_calling_context();
  return state_.health.load() == Health::kGood ? error : Error::Ok;
}

Error DevicePool::put(void* pointer) noexcept {
  if (pointer == nullptr || state_.health.load(std::memory_order_relaxed) == Health::kForked) {
    return Error::Ok;
  }
  if (DevicePool* tagged = tagged_pool_at(to_address(pointer))) [[unlikely]] {
    return tagged->recount_after(tagged->put(pointer));
  }
  MILLPOND_TRY(cover_caller());
  return catch_host_exhaustion(
      [&] { return free_on_lane(to_address(pointer), state_.lanes.quarantine(), nullptr); });
}

Error DevicePool::free_in_capture(Address address, StreamHandle stream, const StreamState& seen) {
  const PoolLock lock(state_.mutex);
  if (ledger_.track(address) == nullptr) {
    return not_live(address, "free");
  }
  const Result<CaptureSite> site = graphs_.enter(stream, seen.key);
  MILLPOND_TRY(site.error());
  ledger_.free_in_capture(address, *site);
  return Error::Ok;
}

Error DevicePool::free_on_stream(Address address, StreamHandle stream, bool& may_quarantine) {
  StreamState seen;
  MILLPOND_TRY(state_.fences.inspect(stream, seen));
  may_quarantine = !seen.capturing || seen.capture_invalidated;
  if (seen.capture_invalidated) {
    return Error::InvalidState;
  }
  if (seen.capturing) {
    return free_in_capture(address, stream, seen);
  }
  const Result<LaneVisit> lane = visit(stream, seen);
  MILLPOND_TRY(lane.error());
  return free_on_lane(address, **lane, stream);
}

Error DevicePool::deallocate_slowly(Address address, StreamHandle stream) noexcept {
  if (DevicePool* tagged = tagged_pool_at(address)) {
    return tagged->recount_after(tagged->put(to_pointer(address), stream));
  }
  // The caller cannot act on a failed free, so a passing fault gets a second try, and after that
  // the quarantine serves, unless a graph may be using the block.
  Error error = Error::Ok;
  bool may_quarantine = false;
  for (int tries = 0; tries < 2 && address != 0; ++tries) {
    if (state_.health.load(std::memory_order_relaxed) != Health::kGood) {
      return put(to_pointer(address));
    }
    error = catch_host_exhaustion([&] { return free_on_stream(address, stream, may_quarantine); });
    if (error == Error::Ok || error == Error::InvalidArgument) {
      return error;
    }
  }
  const bool lost = state_.health.load(std::memory_order_relaxed) != Health::kGood;
  return may_quarantine || lost ? put(to_pointer(address)) : error;
}

Error DevicePool::declare_use(void* pointer, StreamHandle stream) noexcept {
  if (state_.health.load(std::memory_order_relaxed) != Health::kGood) {
    return state_.fences.halt_reason();
  }
  if (pointer == nullptr) {
    return Error::Ok;
  }
  if (DevicePool* tagged = tagged_pool_at(to_address(pointer))) {
    return tagged->declare_use(pointer, stream);
  }
  return catch_host_exhaustion([&] {
    StreamState seen;
    MILLPOND_TRY(state_.fences.inspect(stream, seen));
    const Result<LaneVisit> visited = seen.capturing ? LaneVisit() : visit(stream, seen);
    MILLPOND_TRY(visited.error());

    const PoolLock lock(state_.mutex);
    Record* record = ledger_.track(to_address(pointer));
    if (record == nullptr) {
      return not_live(to_address(pointer), "declare a use of");
    }
    record->hold.prune();
    if (!seen.capturing) {
      Lane& lane = **visited;
      const std::lock_guard guard(lane.lock);
      record->hold.add({&lane, lane.timeline.stamp()});
      // If this fails the point stays unsealed, which only delays the block's reuse.
      if (!lane.recordable) {
        (void)lane.timeline.seal(stream, Timeline::kManyMarks);
      }
    } else if (!seen.capture_invalidated) {
      const Result<CaptureSite> site = graphs_.enter(stream, seen.key);
      MILLPOND_TRY(site.error());
      record->hold.add(site->arena);
    }
    return Error::Ok;
  });
}

}  // namespace millpond::pool
