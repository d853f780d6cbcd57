#include "pool/heap/checkpoint.h"

#include <map>

#include "pool/streams/holes.h"
#include "pool/streams/locked_caches.h"

namespace millpond::pool {
namespace {

// Takes the parts out of the caches, which are locked, if all are free there.
Error claim(std::vector<Range>& parts, const std::vector<StreamCache*>& caches, BlockMap& map) {
  Holes holes(map);
  holes.gather(caches, 0);
  for (const Range part : parts) {
    if (const std::span<const Range> next = holes.after(part.start);
        next.empty() || !next.front().contains(part)) {
      return fail(Error::InvalidState,
                  "the checkpoint's block at %p is not free in its memory pool",
                  to_pointer(part.start));
    }
  }
  holes.claim(parts);
  return Error::Ok;
}

}  // namespace

Error restore(const Checkpoint& checkpoint, BlockMap& map, StreamCaches& caches,
              TrackedBlocks& tracked) {
  Arena& arena = *checkpoint.arena;
  if (arena.has_ended()) {
    return fail(Error::InvalidState, "the checkpoint's memory pool has been released");
  }
  // All that can fail comes first.
  struct Pending {
    StreamCache* cache;
    TrackedBlocks::Live::node_type in_window;
  };
  std::vector<Pending> pending;
  std::vector<Range> parts;
  std::map<Address, Slab*> slabs;
  std::map<StreamCache*, size_t> slab_counts;
  for (const BlockPlace& place : checkpoint.blocks) {
    const Result<Arena::NamedStream*> stream = arena.stream(place.stream);
    MILLPOND_TRY(stream.error());
    Pending& next = pending.emplace_back(Pending{(*stream)->cache});
    if (place.window != nullptr) {
      next.in_window = TrackedBlocks::blank();
      next.in_window.mapped() = {.size = place.size,
                                 .parts = place.parts,
                                 .window = place.window,
                                 .arena = checkpoint.arena,
                                 .stream = *stream};
    }
    parts.insert(parts.end(), place.parts.begin(), place.parts.end());
    if (place.slot != 0 && slabs.emplace(place.slab.start, nullptr).second) {
      parts.push_back(place.slab);
      ++slab_counts[next.cache];
    }
  }
  std::vector<StreamCache*> own;
  for (const auto& [name, stream] : arena.streams()) {
    if (stream.cache != nullptr) {
      own.push_back(stream.cache);
    }
  }
  const LockedCaches locked(own);
  for (StreamCache* cache : own) {
    cache->expect_locked();
    cache->dissolve_empty_slabs(0);
    cache->reserve(0, slab_counts[cache]);
  }
  MILLPOND_TRY(claim(parts, own, map));

  for (size_t index = 0; index < pending.size(); ++index) {
    const BlockPlace& place = checkpoint.blocks[index];
    StreamCache& cache = *pending[index].cache;
    cache.expect_locked();
    if (place.window != nullptr) {
      StreamCache& payer = caches.idle();
      const Locked guard(payer);
      tracked.add(place.address, std::move(pending[index].in_window), payer);
    } else if (place.slot != 0) {
      Slab*& slab = slabs.at(place.slab.start);
      slab = slab != nullptr ? slab : &cache.create_slab(place.size_class, place.slab);
      cache.allocate_slot(*slab, place.slot);
    } else {
      cache.allocate_range(place.parts.front());
    }
  }
  return Error::Ok;
}

}  // namespace millpond::pool
