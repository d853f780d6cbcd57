#include "pool/graphs.h"

#include <algorithm>

#include "core/containers.h"
#include "core/failure.h"

namespace millpond::pool {
namespace {

void move_blocks(Lane& from, Lane& to) {
  const std::scoped_lock guard(from.lock, to.lock);
  from.heap.for_each(0, [&](FreeList::Index index) { from.give(index, from.heap[index], to); });
}

}  // namespace

Result<std::shared_ptr<Arena>> Graphs::make_arena() {
  auto arena = std::make_shared<Arena>();
  reserve_more(arenas_, 1);
  const Result<Lane*> parked = state_.lanes.make_graph_lane();
  MILLPOND_TRY(parked.error());
  arena->parked = *parked;
  arenas_.push_back(arena);
  return arena;
}

Error Graphs::add_capture(const std::shared_ptr<Arena>& arena, StreamHandle stream, uint64_t id) {
  reserve_more(arena->captures, 1);
  Result<std::shared_ptr<CaptureWatch>> watch = state_.fences.watch_capture(stream);
  MILLPOND_TRY(watch.error());
  by_capture_.emplace(id, arena);
  arena->captures.push_back({id, std::move(*watch)});
  return Error::Ok;
}

Error Graphs::attach(const std::shared_ptr<Arena>& arena, StreamHandle stream) {
  const Result<uint64_t> id = state_.fences.capture_id(stream);
  MILLPOND_TRY(id.error());
  if (const auto known = by_capture_.find(*id); known != by_capture_.end()) {
    return known->second == arena
               ? Error::Ok
               : fail(Error::InvalidState,
                      "this capture already has an arena; attach before it first uses the pool");
  }
  if (!arena->captures.empty() && arena->captures.back().watch->is_under_way()) {
    return fail(Error::InvalidState, "another capture on this arena is still under way");
  }
  if (arena->ready == nullptr) {
    const Result<Lane*> ready = state_.lanes.make_graph_lane();
    MILLPOND_TRY(ready.error());
    arena->ready = *ready;
  }
  empty_branches_into(*arena, *arena->ready);
  move_blocks(*arena->parked, *arena->ready);
  return add_capture(arena, stream, *id);
}

Result<Lane*> Graphs::branch_lane(Arena& arena, StreamHandle stream, uintptr_t key) {
  for (Arena::Branch& branch : arena.branches) {
    if (branch.key == key) {
      // A capture hides stream ids, and a handle can pass to a new stream in the middle of one.
      const Result<bool> follows = state_.fences.advance(stream, branch.position);
      MILLPOND_TRY(follows.error());
      if (*follows) {
        return branch.lane;
      }
      branch.key = 0;
    }
  }
  CapturePosition position;
  MILLPOND_TRY(state_.fences.advance(stream, position).error());
  reserve_more(arena.branches, 1);
  const Result<Lane*> lane = state_.lanes.make_graph_lane();
  MILLPOND_TRY(lane.error());
  arena.branches.push_back({key, std::move(position), *lane});
  return lane;
}

Result<CaptureSite> Graphs::enter(StreamHandle stream, uintptr_t key) {
  const Result<uint64_t> id = state_.fences.capture_id(stream);
  MILLPOND_TRY(id.error());
  if (!by_capture_.contains(*id)) {
    release_unused();
    const Result<std::shared_ptr<Arena>> fresh = make_arena();
    MILLPOND_TRY(fresh.error());
    MILLPOND_TRY(add_capture(*fresh, stream, *id));
  }
  const std::shared_ptr<Arena>& arena = by_capture_.at(*id);
  const Result<Lane*> lane = branch_lane(*arena, stream, key);
  MILLPOND_TRY(lane.error());
  return CaptureSite{arena, *id, *lane};
}

void Graphs::dissolve(Lane*& lane, Lane& target) {
  if (lane != nullptr) {
    move_blocks(*lane, target);
    const std::lock_guard guard(lane->lock);
    lane->timeline.complete(lane->timeline.close());
    state_.lanes.retire(*std::exchange(lane, nullptr));
  }
}

void Graphs::empty_branches_into(Arena& arena, Lane& target) {
  for (; !arena.branches.empty(); arena.branches.pop_back()) {
    dissolve(arena.branches.back().lane, target);
  }
}

void Graphs::release_unused() {
  for (size_t index = arenas_.size(); index-- > 0;) {
    Arena& arena = *arenas_[index];
    std::erase_if(arena.captures, [&](const Arena::Capture& capture) {
      return capture.watch->graphs_are_gone() && by_capture_.erase(capture.id) != 0;
    });
    if (arena.open || !arena.captures.empty()) {
      continue;
    }
    // Marked first, so that no block is sent to a lane that a throw below has left missing.
    arena.released = true;
    Lane& target = arena.needs_fence ? state_.lanes.quarantine() : state_.lanes.shared();
    empty_branches_into(arena, target);
    dissolve(arena.ready, target);
    dissolve(arena.parked, target);
    arenas_.erase(arenas_.begin() + static_cast<ptrdiff_t>(index));
  }
}

}  // namespace millpond::pool
