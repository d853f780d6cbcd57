#include "pool/miss_path.h"

#include <algorithm>

#include "core/failure.h"
#include "core/profiler_range.h"

namespace millpond::pool {
namespace {

using Effort = Reclaimer::Effort;
using Reach = Reclaimer::Reach;

/// Once the quarantine holds more than this, and more than was ever live, memory counts as short.
constexpr size_t kQuarantineAllowance = kGiB;
/// Other threads may use the memory that a request has just waited for.
constexpr int kMostRounds = 4;

bool is_settled(const Result<Address>& result) { return !result.ok() || *result != 0; }

bool holds_less_than(Lane& lane, size_t size) {
  const std::lock_guard guard(lane.lock);
  return lane.heap.bytes() < size;
}

}  // namespace

Result<Address> MissPath::serve(Request& request, PoolLock& lock) {
  const ProfilerRange profiled("find memory");
  MILLPOND_TRY(state_.require_awake());
  request.lane->last_thread = this_thread();
  request.lane->share_policy.note_need(request.lane->account.live() + request.size);
  Result<Address> result = without_waiting(request, lock);
  if (is_settled(result) || is_hopeless(request)) {
    return result;
  }
  request.frugal = true;
  for (int round = 0; round < kMostRounds; ++round) {
    for (const auto source : {&MissPath::from_every_lane, &MissPath::behind_streams,
                              &MissPath::behind_declared_uses, &MissPath::after_device}) {
      if (result = (this->*source)(request, lock); is_settled(result)) {
        return result;
      }
    }
    if (is_hopeless(request) || !has_pending_memory(request)) {
      break;
    }
  }
  return result;
}

Result<Address> MissPath::from_every_lane(Request& request, PoolLock& /*lock*/) {
  catch_up(request);
  reclaimer_.collect(request.lane, Effort::kThorough);
  return placer_.place(request);
}

bool MissPath::has_pending_memory(const Request& request) const {
  const std::vector<Lane*>& lanes = state_.lanes.active();
  return !ledger_.freed().empty() || std::any_of(lanes.begin(), lanes.end(), [&](Lane* lane) {
    const std::lock_guard guard(lane->lock);
    return lane != request.lane && lane->heap.bytes() != 0;
  });
}

bool MissPath::is_hopeless(const Request& request) const {
  const size_t most = state_.backing.reserved() + std::min(state_.room(), state_.pages.headroom());
  return state_.lanes.live_bytes() + request.size > most;
}

// Slots and records that were freed on the requester's own stream wait for its events too.
void MissPath::catch_up(Request& request) {
  Lane& lane = *request.lane;
  if (request.stream == nullptr && !lane.of_framework) {
    return;
  }
  std::unique_lock guard(lane.lock);
  if (!lane.strays.empty() || !ledger_.freed().empty() || lane.of_framework) {
    if (request.stream != nullptr) {
      (void)lane.timeline.seal(request.stream);
    }
    lane.timeline.poll();
    guard.unlock();
    reclaimer_.return_strays(lane);
  }
}

// A framework's stream needs no event to reuse its own blocks, so a lone one seldom records any.
bool MissPath::could_gain_by_a_fence(const Lane& taker) const {
  const std::vector<Lane*>& lanes = state_.lanes.active();
  return std::any_of(lanes.begin(), lanes.end(), [&](Lane* lane) {
    const std::lock_guard guard(lane->lock);
    if (lane->role == Lane::Role::kQuarantine) {
      return lane->unfenced_bytes != 0;
    }
    return lane->of_framework &&
           (!lane->strays.empty() ||
            (lane != &taker && (lane->heap.bytes() != 0 || lane->role == Lane::Role::kDetached)));
  });
}

// A device-wide event would break a capture that nobody announced. So it is recorded only for a
// request that needs more than its stream holds, where the framework would have called cudaMalloc.
Result<Address> MissPath::for_framework(Request& request) {
  reclaimer_.collect(request.lane, Effort::kLight, Reach::kNone);
  const Placer::Outlook outlook = placer_.place_without_driver(request);
  if (outlook.address != 0) {
    return outlook.address;
  }
  // Moving its own pages takes nothing from others, unless they have what this stream once had.
  if ((!outlook.needs_only_a_view || request.lane->lost_bytes != 0) &&
      could_gain_by_a_fence(*request.lane)) {
    reclaimer_.fence_and_look();
    catch_up(request);
    reclaimer_.collect(request.lane, Effort::kLight, Reach::kUncontested);
  } else if (state_.views.has_retired()) {
    reclaimer_.fence_device();
    reclaimer_.refresh();
  }
  return placer_.place(request);
}

bool MissPath::quarantine_is_too_large(bool unfenced_only) const {
  Lane& quarantine = state_.lanes.quarantine();
  const std::lock_guard guard(quarantine.lock);
  return (unfenced_only ? quarantine.unfenced_bytes : quarantine.heap.bytes()) >
         std::max(kQuarantineAllowance, state_.gauge.peak());
}

Result<Address> MissPath::without_waiting(Request& request, PoolLock& lock) {
  // A lane that lost memory has probably just taken its turn back from another. Collecting first
  // lets it start from one merged hole, and not from the scraps that the other left.
  const bool resumes = std::exchange(request.lane->was_harvested, false);
  // A stream that starts on leftovers will soon want the memory of the one before it. By then its
  // own work would hold up the event.
  if (request.lane->of_framework && holds_less_than(*request.lane, request.size) &&
      could_gain_by_a_fence(*request.lane)) {
    reclaimer_.fence_and_look();
  }
  if (const Address address = resumes ? 0 : placer_.take_cached(request); address != 0) {
    return address;
  }
  const bool has_stream = request.lane != &state_.lanes.shared();
  if (!has_stream || (!request.lane->of_framework && quarantine_is_too_large(true))) {
    reclaimer_.fence_device();
  }
  catch_up(request);
  if (request.lane->of_framework) {
    return for_framework(request);
  }
  reclaimer_.collect(request.lane, Effort::kLight);
  if (!has_stream && quarantine_is_too_large(false)) {
    // The host is far ahead of the device. cudaFree would have made it wait long before.
    if (take_from(state_.lanes.quarantine(), request, lock)) {
      reclaimer_.collect(request.lane, Effort::kLight);
    }
  }
  return placer_.place(request);
}

// The point's lane is locked.
bool MissPath::make_stream_wait(StreamHandle stream, FencePoint point) {
  Timeline& timeline = point.lane->timeline;
  if (point.epoch <= timeline.completed()) {
    return true;
  }
  const Event event = timeline.event_for(point.epoch);
  ++timeline.calls;
  return event != nullptr && state_.fences.wait_on_stream(stream, event.get()) == Error::Ok;
}

// Makes the requester's stream, or else the host, wait for a point on another stream.
bool MissPath::order_after(FencePoint point, Request& request, PoolLock& lock) {
  if (request.stream == nullptr) {
    return reclaimer_.wait_for(point, lock);
  }
  const std::lock_guard guard(point.lane->lock);
  return point.lane == request.lane || make_stream_wait(request.stream, point);
}

Result<Address> MissPath::place_after_wait(Request& request) {
  if (request.stream == nullptr) {
    reclaimer_.collect(request.lane, Effort::kThorough);
  } else {
    // What this stream now holds behind the wait is pending on it, and others may need it next.
    const std::lock_guard guard(request.lane->lock);
    (void)request.lane->timeline.seal(request.stream);
  }
  return placer_.place(request);
}

// Gets the sealed blocks of another lane: behind a wait on the requester's stream, or else idle.
bool MissPath::take_from(Lane& other, Request& request, PoolLock& lock) {
  std::unique_lock guard(other.lock);
  other.seal_from_afar();
  const Epoch sealed = other.timeline.sealed();
  if (request.stream == nullptr) {
    ledger_.set_aside(other, sealed, round_up(request.size + request.alignment, kCell));
    guard.unlock();
    return reclaimer_.wait_for({&other, sealed}, lock);
  }
  // The lender stays locked, so that no later free merges with the blocks meanwhile.
  if (!make_stream_wait(request.stream, {&other, sealed})) {
    return false;
  }
  const std::lock_guard own(request.lane->lock);
  other.heap.for_each(0, [&](FreeList::Index index) {
    if (other.heap[index].dirty(sealed).empty()) {
      other.give(index, other.heap[index], *request.lane);
    }
  });
  return true;
}

Result<Address> MissPath::behind_streams(Request& request, PoolLock& lock) {
  struct Lender {
    Lane* lane;
    size_t bytes;
    bool enough;
  };
  std::vector<Lender> lenders;
  for (Lane* lane : state_.lanes.active()) {
    const std::lock_guard guard(lane->lock);
    if (lane != request.lane && lane->heap.bytes() != 0 &&
        lane->timeline.sealed() > lane->timeline.completed()) {
      lenders.push_back({lane, lane->heap.bytes(), false});
    }
  }
  for (Lender& lender : lenders) {
    lender.enough = placer_.would_fit_with(request, *lender.lane);
  }
  // A wait for the quarantine or a framework is one for every stream, so one stream's memory comes
  // first.
  const auto rank = [&](const Lender& lender) {
    return std::tuple(lender.lane != &state_.lanes.quarantine() && !lender.lane->of_framework,
                      lender.enough, lender.bytes);
  };
  std::sort(lenders.begin(), lenders.end(),
            [&](const Lender& a, const Lender& b) { return rank(a) > rank(b); });
  // No stream is made to wait in vain when one declared use is all that holds the bytes.
  if (std::none_of(lenders.begin(), lenders.end(),
                   [](const Lender& each) { return each.enough; })) {
    if (const Result<Address> result = behind_declared_uses(request, lock); is_settled(result)) {
      return result;
    }
  }
  for (const Lender& lender : lenders) {
    if (take_from(*lender.lane, request, lock)) {
      if (const Result<Address> result = place_after_wait(request); is_settled(result)) {
        return result;
      }
    }
  }
  return Address{0};
}

Result<Address> MissPath::behind_declared_uses(Request& request, PoolLock& lock) {
  Ledger::Freed& freed = ledger_.freed();
  const auto entry = std::find_if(freed.begin(), freed.end(), [&](const auto& each) {
    const Record& record = each.second;
    return record.size >= request.size && !record.parts.empty() && !record.awaited &&
           !record.has_living_home() && !record.hold.waits_for_graphs();
  });
  if (entry == freed.end()) {
    return Address{0};
  }
  // A copy, since a wait on the host lets other threads settle the record.
  const std::vector<FencePoint> points = entry->second.hold.points();
  for (const FencePoint point : points) {
    if (!order_after(point, request, lock)) {
      return Address{0};
    }
  }
  if (request.stream != nullptr) {
    ledger_.hand_over(entry, *request.lane);
  }
  return place_after_wait(request);
}

Result<Address> MissPath::after_device(Request& request, PoolLock& lock) {
  if (request.stream != nullptr) {
    const std::lock_guard guard(request.lane->lock);
    (void)request.lane->timeline.seal(request.stream);
  }
  MILLPOND_TRY(reclaimer_.quiesce(lock));
  reclaimer_.collect(nullptr, Effort::kThorough);
  if (const Result<Address> result = placer_.place(request);
      is_settled(result) || state_.commons.pages_stay) {
    return result;
  }
  // Idle segments can come back as one, and stale views may be what uses up the addresses.
  MILLPOND_TRY(reclaimer_.release_idle_pages(lock));
  request.device_room = SIZE_MAX;
  request.views_refused = false;
  return placer_.place(request);
}

}  // namespace millpond::pool
