#include "pool/heap/block_place.h"

namespace millpond::pool {
namespace {

BlockPlace slot_place(Address address, const Arena::NamedStream& stream, const Slab& slab,
                      uint64_t slot) {
  return {.address = address,
          .size = slab.slot_size,
          .stream = stream.name,
          .slab = slab.range(),
          .size_class = slab.size_class,
          .slot = slot};
}

}  // namespace

std::optional<BlockPlace> locate(Address address, Arena& arena, const BlockMap& map,
                                 const StreamCaches& caches, const TrackedBlocks& tracked) {
  if (const auto found = tracked.live().find(address); found != tracked.live().end()) {
    const TrackedBlock& block = found->second;
    const Arena::NamedStream* stream =
        block.arena.get() == &arena ? block.stream : arena.stream_with(*block.payer);
    if (stream == nullptr || arena.has_ended()) {
      return std::nullopt;
    }
    return block.slab != nullptr
               ? slot_place(address, *stream, *block.slab, block.slot)
               : BlockPlace{address, block.size, stream->name, block.parts, block.window};
  }
  const BlockEntry entry = map.find(address);
  StreamCache& cache = caches.by_id(entry.cache());
  const Arena::NamedStream* stream = arena.stream_with(cache);
  const Locked guard(cache);
  if (stream == nullptr || map.find(address) != entry) {
    return std::nullopt;
  }
  if (entry.kind() == BlockEntry::kLive && address % kCell == 0) {
    return BlockPlace{address, entry.size(), stream->name, {{address, address + entry.size()}}};
  }
  const uint64_t slot = entry.kind() == BlockEntry::kSlab ? entry.slab()->live_slot_at(address) : 0;
  return slot != 0 ? std::optional(slot_place(address, *stream, *entry.slab(), slot))
                   : std::nullopt;
}

}  // namespace millpond::pool
