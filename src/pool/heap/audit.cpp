#include "pool/heap/audit.h"

#include <bit>

namespace millpond::pool {
namespace {

struct Totals {
  size_t live = 0;
  size_t free = 0;
  size_t held = 0;
  size_t slots_away = 0;

  friend bool operator==(const Totals&, const Totals&) = default;
};

Error broken(const char* what, Address address) {
  return fail(Error::Internal, "the pool is broken at %p: %s", to_pointer(address), what);
}

Result<size_t> count_block(const BlockMap& map, const StreamCaches& caches, Address address,
                           Totals& totals) {
  const BlockEntry entry = map.get(address);
  switch (entry.kind()) {
    case BlockEntry::kLive:
      totals.live += entry.size();
      return entry.size();
    case BlockEntry::kHeld:
      totals.held += entry.size();
      return entry.size();
    case BlockEntry::kFree: {
      StreamCache& cache = caches.by_id(entry.cache());
      const Locked guard(cache);
      const FreeBlock& block = cache.blocks()[entry.node()];
      totals.free += block.size();
      return block.start == address ? Result(block.size()) : broken("a stale free entry", address);
    }
    case BlockEntry::kSlab: {
      const Slab& slab = *entry.slab();
      if (slab.start != address || (slab.free_slots & slab.live_slots) != 0 ||
          map.get(slab.range().end - kCell) != entry) {
        return broken("a slab is inconsistent", address);
      }
      totals.live += static_cast<size_t>(std::popcount(slab.live_slots)) * slab.slot_size;
      totals.slots_away +=
          static_cast<size_t>(std::popcount(slab.all_slots() ^ slab.live_slots ^ slab.free_slots));
      return size_t{slab.size};
    }
    case BlockEntry::kNone:
      break;
  }
  return broken("these bytes belong to no block", address);
}

Result<Totals> walk(const std::vector<Range>& pages, const BlockMap& map,
                    const StreamCaches& caches) {
  Totals totals;
  Address next = 0;
  Address backed_to = 0;
  for (const Range page : pages) {
    if (page.start != backed_to || map.starts_segment(page.start)) {
      if (next != backed_to) {
        return broken("a block runs past its memory", backed_to);
      }
      next = page.start;
    }
    for (backed_to = page.end; next < backed_to;) {
      const Result<size_t> size = count_block(map, caches, next, totals);
      MILLPOND_TRY(size.error());
      next += *size;
    }
  }
  return next == backed_to ? Result(totals) : broken("a block runs past its memory", backed_to);
}

Error count_cache(StreamCache& cache, Totals& totals) DEVICE_LOCKED {
  const Locked guard(cache);
  MILLPOND_TRY(cache.blocks().validate());
  MILLPOND_TRY(cache.slabs().validate());
  const size_t held = cache.blocks().bytes() + cache.remote_frees().size();
  if (cache.role() == StreamCache::Role::kSpare && held != 0) {
    return broken("a recycled cache holds memory", 0);
  }
  totals.live += cache.live_bytes();
  totals.free += cache.blocks().bytes();
  totals.slots_away += cache.remote_frees().size();
  return Error::Ok;
}

}  // namespace

Error audit(const BlockMap& map, const PageTable& pages, const HomeRange& home,
            const StreamCaches& caches, const DebugBlocks& debug, const TrackedBlocks& tracked) {
  Totals expected;
  for (const auto& cache : caches.all()) {
    MILLPOND_TRY(count_cache(*cache, expected));
  }
  size_t guarded = debug.retired_bytes();
  const auto count = [&](const TrackedBlock& block) {
    for (const Range part : block.parts) {
      expected.held += part.size();
    }
    expected.slots_away += block.slab != nullptr ? 1 : 0;
    guarded += block.guarded.empty() ? 0 : block.guarded.front().allocation.size();
  };
  for (const auto& [address, block] : tracked.live()) {
    expected.live -= block.size;
    count(block);
  }
  for (const auto& [address, block] : tracked.freed()) {
    count(block);
  }

  const Result<Totals> found = walk(home.pages(), map, caches);
  MILLPOND_TRY(found.error());
  if (*found != expected) {
    return broken("the block map disagrees with the caches and the tracked blocks", 0);
  }
  return guarded + pages.recount() == pages.reserved().bytes()
             ? Error::Ok
             : broken("the reserved figure is wrong", 0);
}

void report_leaks(const StreamCaches& caches, const TrackedBlocks& tracked) {
  constexpr size_t kMostListed = 20;
  size_t listed = 0;
  for (const auto& [address, block] : tracked.live()) {
    if (listed++ == kMostListed) {
      report(fail(Error::InvalidState, "leak: %zu blocks in all, of %s", tracked.live().size(),
                  SizeText(caches.live_bytes()).c_str()));
      break;
    }
    report(fail(Error::InvalidState, "leak: the block of %zu bytes at %p was never freed",
                block.size, to_pointer(address)));
  }
}

}  // namespace millpond::pool
