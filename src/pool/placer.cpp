#include "pool/placer.h"

#include <algorithm>

#include "core/failure.h"

namespace millpond::pool {

Placer::Sources::Sources(const Request& request, Lane& shared, Lane* other) {
  Lane* ready = request.site.arena != nullptr ? request.site.arena->ready : nullptr;
  for (Lane* lane : {request.lane, ready, request.lane != &shared ? &shared : nullptr, other}) {
    if (lane != nullptr) {
      lane->lock.lock();
      lanes_[count_++] = lane;
    }
  }
}

Placer::Sources::~Sources() {
  for (Lane* lane : lanes()) {
    lane->lock.unlock();
  }
}

// A capture takes no slots, as its arena would then have to hold whole slabs.
bool Placer::wants_slot(const Request& request) {
  return request.size <= kMaxSlot && request.alignment <= kCell && request.site.arena == nullptr;
}

Shape Placer::shape_of(const Request& request) {
  if (!wants_slot(request)) {
    return {round_up(request.size, kCell), std::max(request.alignment, kCell)};
  }
  const unsigned size_class = size_class_of(request.size);
  return {request.frugal ? round_up(slot_size_of(size_class), kCell) : slab_size_of(size_class),
          kCell, true};
}

size_t Placer::room_for(const Request& request) const {
  return std::min(growth_.room(), request.device_room);
}

bool Placer::can_use_view(const Request& request) const {
  return state_.moves_pages() && !wants_slot(request) && !request.views_refused;
}

size_t Placer::share_left(const Lane& lane) const {
  return lane.of_framework && state_.shares_apply
             ? lane.share_policy.room(lane.account.live() + lane.heap.bytes())
             : SIZE_MAX;
}

bool Placer::is_past_its_share(const Request& request) const {
  return share_left(*request.lane) < request.size && can_use_view(request) && !request.frugal;
}

void Placer::record(Request& request, Address address, size_t size, Ledger::Live::node_type entry) {
  Record& record = entry.mapped();
  record.size = size;
  record.payer = request.site.arena != nullptr ? &state_.lanes.shared() : request.lane;
  record.home = request.site.arena;
  record.capture = request.site.capture;
  record.payer->count_allocation(size);
  ledger_.add(address, std::move(entry));
}

// Gives a stream the idle memory that follows its new block, so that its next calls hit.
void Placer::stock(Lane& lane, Range block) {
  const Address from = block.end;
  Lane& shared = state_.lanes.shared();
  const FreeList::Index index = shared.heap.starting_at(from);
  if (lane.role != Lane::Role::kStream || index == FreeList::kNone) {
    return;
  }
  size_t wanted = kGranule / 2;
  if (from >= lane.slab_zone.end) {
    wanted = round_up(std::max({kGranule, lane.lost_bytes, lane.account.live()}), kCell);
    const size_t room = round_down(excess(share_left(lane), block.size()), kCell);
    // A sliver would only be left behind, between this block and the next.
    if (room < wanted / 2) {
      return;
    }
    wanted = std::min(wanted, room);
  }
  const Range part = shared.heap[index].overlap({from, from + wanted});
  shared.heap.cut(index, part);
  lane.put_idle(part);
  lane.lost_bytes = excess(lane.lost_bytes, part.size());
}

// Makes a block of `parts_`, which are in `holes_`.
Address Placer::commit(Request& request, Window window) {
  Lane& lane = *request.lane;
  const size_t size = shape_of(request).size;
  if (window.view != nullptr || request.site.arena != nullptr) {
    Ledger::Live::node_type entry = Ledger::blank();
    entry.mapped().parts = parts_;
    entry.mapped().view = window.view;
    holes_.claim(parts_);
    if (window.view != nullptr) {
      ++window.view->live_blocks;
      for (const Range part : parts_) {
        state_.backing.virtual_pages()->discard(part);
      }
    }
    record(request, window.address, size, std::move(entry));
    return window.address;
  }

  const Range range = parts_.front();
  lane.heap.reserve(2);
  state_.lanes.shared().heap.reserve(2);
  lane.slabs.reserve();
  holes_.claim(parts_);
  stock(lane, range);
  if (wants_slot(request)) {
    return lane.allocate_slot(
        lane.slabs.create(size_class_of(request.size), range, lane.timeline.newest()));
  }
  state_.labels.set(range.start, BlockEntry::live(lane.id, size));
  lane.count_allocation(size);
  return range.start;
}

Address Placer::take_from(const Sources& sources, Request& request) {
  const Shape shape = shape_of(request);
  for (Lane* source : sources.lanes()) {
    if (Slab* slab = shape.is_slab ? source->slabs.first(size_class_of(request.size)) : nullptr) {
      if (source != request.lane) {
        request.lane->adopt(*slab, *source);
      }
      return request.lane->allocate_slot(*slab);
    }
    if (const FreeList::Index index = source->find(shape); index != FreeList::kNone) {
      parts_.assign(1, shape.place_from(source->heap[index].start));
      holes_.gather_one(*source, index);
      return commit(request, {nullptr, parts_.front().start});
    }
  }
  return 0;
}

Address Placer::take_cached(Request& request) {
  const Sources sources(request, state_.lanes.shared());
  return is_past_its_share(request) ? 0 : take_from(sources, request);
}

// Never growth.
Placer::Decision Placer::decide_within_lane(Request& request) {
  const Shape shape = shape_of(request);
  holes_.gather({&request.lane, 1}, std::min(shape.size, kGranule));
  if (const std::optional<Range> place = holes_.best_fit(shape)) {
    parts_.assign(1, *place);
    return {.address = commit(request, {nullptr, place->start})};
  }
  if (const Window window = state_.views.find(holes_, shape, parts_); window.view != nullptr) {
    return {.address = commit(request, window)};
  }
  return {.make_view = state_.views.plan(holes_, shape.padded_size(), runs_) == 0};
}

Placer::Outlook Placer::place_without_driver(Request& request) {
  if (state_.options.debug != DebugMode::kOff) {
    return {};
  }
  const Decision decision = decide(request);
  return {decision.address, decision.make_view};
}

Placer::Decision Placer::decide(Request& request) {
  const Sources sources(request, state_.lanes.shared());
  const Shape shape = shape_of(request);
  if (const Address address = shape.is_slab ? take_from(sources, request) : 0; address != 0) {
    return {.address = address};
  }
  if (is_past_its_share(request) && state_.lanes.shared().heap.bytes() != 0) {
    if (const Decision own = decide_within_lane(request); own.address != 0 || own.make_view) {
      return own;
    }
  }
  const size_t room = room_for(request);
  if (const Range gap = shape.is_slab && room != 0 ? state_.backing.slab_zone_gap() : Range{};
      !gap.empty()) {
    return {.step = Growth::Step{gap, gap.size()}};
  }
  const std::vector<Range> gaps = state_.backing.gaps();
  holes_.gather(sources.lanes(), request.frugal ? 0 : kGranule, gaps);
  if (const std::optional<Range> place = holes_.best_fit(shape)) {
    parts_.assign(1, *place);
    return {.address = commit(request, {nullptr, place->start})};
  }
  // Only now, or a block would go into fresh pages and strand the tail that they were to extend.
  if (const Address address = take_from(sources, request); address != 0) {
    return {.address = address};
  }

  const size_t allowance = std::min(growth_.allowance(shape.size), room);
  std::optional<Growth::Step> step;
  if (allowance >= kGranule) {
    step = growth_.for_shape(holes_, gaps, shape);
    if (step && step->bytes <= allowance) {
      return {.step = step};
    }
  }
  if (can_use_view(request)) {
    if (const Window window = state_.views.find(holes_, shape, parts_); window.view != nullptr) {
      return {.address = commit(request, window)};
    }
  }

  step = step ? step : growth_.for_shape(holes_, gaps, shape);
  const bool can_grow = step && step->bytes <= room;
  if (can_use_view(request)) {
    const size_t shortfall = state_.views.plan(holes_, shape.padded_size(), runs_);
    const size_t saving = can_grow ? excess(step->bytes, round_up(shortfall, kGranule)) : SIZE_MAX;
    if (growth_.is_worth_a_view(saving, shape.size) && shortfall <= room) {
      if (shortfall == 0) {
        return {.make_view = true};
      }
      return {.step = step && step->gap.size() >= shortfall
                          ? Growth::Step{step->gap, round_up(shortfall, kGranule)}
                          : Growth::anywhere(gaps, shortfall)};
    }
  }
  return {.step = can_grow ? step : std::nullopt};
}

// A refusal is remembered in the request, and is no error: another way may still work.
Error Placer::carry_out(const Decision& decision, Request& request) {
  if (decision.make_view) {
    // Old views can go only once this stream is known to have passed their last use.
    if (request.stream != nullptr) {
      const std::lock_guard guard(request.lane->lock);
      (void)request.lane->timeline.seal(request.stream);
      request.lane->timeline.poll();
    }
    const Error error = state_.views.create(runs_);
    request.views_refused = error != Error::Ok;
    return error == Error::MemoryAllocationFailed ? Error::Ok : error;
  }
  const size_t bytes = decision.step->bytes;
  const size_t room = room_for(request);
  const Error error = growth_.grow(*decision.step, room, request.size);
  if (error != Error::MemoryAllocationFailed) {
    return error;
  }
  // The growth was rounded up, so the bare need gets a try of its own.
  request.device_room = std::min(round_down(state_.pages.headroom(), kGranule),
                                 room > bytes ? bytes : bytes - kGranule);
  return Error::Ok;
}

Result<Address> Placer::place(Request& request) {
  MILLPOND_TRY(state_.require_awake());
  if (state_.options.debug != DebugMode::kOff) {
    return place_guarded(request);
  }
  for (bool tidied = false;; tidied = true) {
    const Decision decision = decide(request);
    if (decision.address != 0) {
      return decision.address;
    }
    if (!tidied) {
      const std::lock_guard guard(request.lane->lock);
      const size_t before = request.lane->heap.bytes();
      request.lane->slabs.dissolve_empty(request.frugal ? 0 : request.lane->slab_zone.end,
                                         request.lane->timeline.completed());
      if (request.lane->heap.bytes() != before) {
        continue;
      }
    }
    if (!decision.step && !decision.make_view) {
      return Address{0};
    }
    MILLPOND_TRY(carry_out(decision, request));
  }
}

Result<Address> Placer::place_guarded(Request& request) {
  const size_t alignment = std::max(request.alignment, kMinAlignment);
  const size_t footprint = guards_.footprint(request.size, alignment);
  if (footprint > state_.room()) {
    return Address{0};
  }
  Ledger::Live::node_type entry = Ledger::blank();
  const Error error = guards_.allocate(request.size, alignment, entry.mapped().guarded);
  if (error != Error::Ok) {
    return error == Error::MemoryAllocationFailed ? Result<Address>(Address{0}) : error;
  }
  const Address address = entry.mapped().guarded.front().data.start;
  const Sources sources(request, state_.lanes.shared());
  record(request, address, request.size, std::move(entry));
  return address;
}

bool Placer::would_fit_with(Request& request, Lane& other) {
  const Sources sources(request, state_.lanes.shared(), &other);
  const Shape shape = shape_of(request);
  holes_.gather(sources.lanes(), 0);
  return holes_.best_fit(shape) ||
         (can_use_view(request) &&
          state_.views.plan(holes_, shape.padded_size(), runs_) <= room_for(request));
}

}  // namespace millpond::pool
