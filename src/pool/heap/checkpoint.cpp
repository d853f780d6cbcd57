#include "pool/heap/checkpoint.h"

#include <map>

#include "pool/streams/holes.h"
#include "pool/streams/locked_caches.h"

namespace millpond::pool {

void Checkpoint::add(Address address, const TrackedBlock& block) {
  Block& saved = blocks_.emplace_back(
      Block{address, block.size, block.stream->name, block.parts, block.window});
  if (block.slab != nullptr) {
    saved.slab = block.slab->range();
    saved.size_class = block.slab->size_class;
    saved.slot = block.slot;
  }
}

Error Checkpoint::restore(BlockMap& map, StreamCaches& caches, TrackedBlocks& tracked) const {
  if (arena_->has_ended()) {
    return fail(Error::InvalidState, "the checkpoint's memory pool has been released");
  }
  // All that can fail comes first.
  std::vector<TrackedBlocks::Live::node_type> entries;
  std::vector<Range> parts;
  std::map<Address, Slab*> slabs;
  std::map<StreamCache*, size_t> slab_counts;
  for (const Block& saved : blocks_) {
    const Result<Arena::NamedStream*> stream = arena_->stream(saved.stream);
    MILLPOND_TRY(stream.error());
    entries.emplace_back(TrackedBlocks::blank()).mapped() = {.size = saved.size,
                                                             .parts = saved.parts,
                                                             .window = saved.window,
                                                             .slot = saved.slot,
                                                             .arena = arena_,
                                                             .stream = *stream};
    parts.insert(parts.end(), saved.parts.begin(), saved.parts.end());
    if (saved.slot != 0 && slabs.emplace(saved.slab.start, nullptr).second) {
      parts.push_back(saved.slab);
      ++slab_counts[(*stream)->cache];
    }
  }
  std::vector<StreamCache*> own;
  for (const auto& [name, stream] : arena_->streams()) {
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
  Holes holes(map);
  holes.gather(own, 0);
  for (const Range part : parts) {
    if (const std::span<const Range> next = holes.after(part.start);
        next.empty() || !next.front().contains(part)) {
      return fail(Error::InvalidState,
                  "the checkpoint's block at %p is not free in its memory pool",
                  to_pointer(part.start));
    }
  }
  holes.claim(parts);

  StreamCache& payer = caches.idle();
  const Locked guard(payer);
  for (size_t index = 0; index < blocks_.size(); ++index) {
    const Block& saved = blocks_[index];
    if (TrackedBlock& block = entries[index].mapped(); saved.slot != 0) {
      StreamCache& cache = *block.stream->cache;
      cache.expect_locked();
      Slab*& slab = slabs.at(saved.slab.start);
      block.slab = slab = slab != nullptr ? slab : &cache.create_slab(saved.size_class, saved.slab);
      cache.hold_slot(*slab, saved.slot);
    }
    tracked.add(saved.address, std::move(entries[index]), payer);
  }
  return Error::Ok;
}

}  // namespace millpond::pool
