#include "pool/heap/carver.h"

#include <algorithm>

namespace millpond::pool {

std::span<StreamCache* const> Sources::choose(const Request& request, StreamCache& idle,
                                              StreamCache* other) {
  StreamCache* ready = request.site.arena != nullptr ? request.site.arena->ready() : nullptr;
  size_t count = 0;
  for (StreamCache* cache :
       {request.cache, ready, request.cache != &idle ? &idle : nullptr, other}) {
    if (cache != nullptr) {
      caches_[count++] = cache;
    }
  }
  return {caches_.data(), count};
}

size_t Carver::share_left(StreamCache& cache) const {
  cache.expect_locked();
  return cache.is_of_framework() && collector_.shares_apply()
             ? cache.habits().share().room(cache.live_bytes() + cache.blocks().bytes())
             : SIZE_MAX;
}

void Carver::track(Address address, size_t size, TrackedBlocks::Live::node_type entry,
                   const Request& request) {
  TrackedBlock& block = entry.mapped();
  block.size = size;
  block.arena = request.site.arena;
  block.capture = request.site.capture;
  block.stream = request.site.stream;
  StreamCache& payer = block.arena != nullptr ? caches_.idle() : *request.cache;
  payer.expect_locked();
  tracked_.add(address, std::move(entry), payer);
}

// Gives a stream the idle memory that follows its new block, so that its next calls hit.
void Carver::refill(StreamCache& cache, Range block) {
  const Address from = block.end;
  StreamCache& idle = caches_.idle();
  idle.expect_locked();
  const FreeList::Index index = idle.blocks().starting_at(from);
  if (cache.role() != StreamCache::Role::kStream || index == FreeList::kNone) {
    return;
  }
  size_t wanted = kGranule / 2;
  if (from >= slab_zone_.end()) {
    wanted = round_up(std::max({kGranule, cache.habits().lost_bytes(), cache.live_bytes()}), kCell);
    const size_t room = round_down(excess(share_left(cache), block.size()), kCell);
    // A sliver would only be left behind, between this block and the next.
    if (room < wanted / 2) {
      return;
    }
    wanted = std::min(wanted, room);
  }
  const Range part = idle.blocks()[index].overlap({from, from + wanted});
  idle.cut(index, part);
  cache.put(part, 0);
  cache.habits().note_refill(part.size());
}

// Makes a block of `parts_`, which are in `holes_`.
Address Carver::commit(Request& request, Place place) {
  const size_t size = request.shape().size;
  if (place.window != nullptr || request.site.is_capture()) {
    TrackedBlocks::Live::node_type entry = TrackedBlocks::blank();
    entry.mapped().parts = parts_;
    entry.mapped().window = place.window;
    holes_.claim(parts_);
    track(place.address, size, std::move(entry), request);
    return place.address;
  }

  StreamCache& cache = *request.cache;
  StreamCache& idle = caches_.idle();
  cache.expect_locked();
  idle.expect_locked();
  const Range range = parts_.front();
  cache.reserve(2, 1);
  idle.reserve(2);
  holes_.claim(parts_);
  if (!request.wants_slot() || !caches_.are_many()) {
    refill(cache, range);
  }
  if (request.wants_slot()) {
    return cache.allocate_slot(cache.create_slab(size_class_of(request.size), range));
  }
  return cache.allocate_range(range);
}

Address Carver::from_one_cache(std::span<StreamCache* const> caches, Request& request) {
  const Shape shape = request.shape();
  StreamCache& own = *request.cache;
  own.expect_locked();
  for (StreamCache* source : caches) {
    source->expect_locked();
    // An arena shares no slab with blocks from outside it.
    const bool may_use_slab = shape.is_slab && (source == &own || request.site.arena == nullptr);
    if (Slab* slab = may_use_slab ? source->slabs().first(size_class_of(request.size)) : nullptr) {
      if (source != &own) {
        own.adopt(*slab, *source, true);
      }
      return own.allocate_slot(*slab);
    }
    if (const FreeList::Index index = source->find(shape); index != FreeList::kNone) {
      parts_.assign(1, shape.place_from(source->blocks()[index].start));
      holes_.gather_one(*source, index);
      return commit(request, {nullptr, parts_.front().start});
    }
  }
  return 0;
}

const Holes& Carver::gather(std::span<StreamCache* const> caches, size_t min_size,
                            std::span<const Range> gaps) {
  holes_.gather(caches, min_size, gaps);
  return holes_;
}

Address Carver::from_best_hole(Request& request) {
  const std::optional<Range> place = holes_.best_fit(request.shape());
  if (!place) {
    return 0;
  }
  parts_.assign(1, *place);
  return commit(request, {nullptr, place->start});
}

Address Carver::from_a_window(Request& request) {
  const Place place = windows_.find(holes_, request.shape(), parts_);
  return place.window != nullptr ? commit(request, place) : 0;
}

}  // namespace millpond::pool
