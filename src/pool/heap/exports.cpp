#include "pool/heap/exports.h"

namespace millpond::pool {
namespace {

/// Past what collectives register of a graph's buffers.
constexpr size_t kLongestUnknownBuffer = 256 * kMiB;

}  // namespace

Result<PageRun> Exports::pages_of(Range range, Address reach) {
  MILLPOND_TRY(sleep_.require_awake());
  const Address end = std::max(range.end, reach);
  std::vector<Range> homes;
  Address next = 0;
  if (const AliasWindow* window = windows_.holding(range.start)) {
    homes = window->pages;
    next = window->range.start;
  } else if (map_.is_backed(range.start)) {
    next = pages_.pages_around({range.start, range.start + 1}).start;
    homes = pages_.list({next, end}, true);
  }
  PageRun run;
  for (auto home = homes.begin(); home != homes.end() && next < end; next += home++->size()) {
    if (next + home->size() <= range.start) {
      continue;
    }
    const std::shared_ptr<ExportedPage> page = pages_.mark_exported(home->start, next);
    if (page == nullptr) {
      break;
    }
    run.offset = run.pages.empty() ? range.start - next : run.offset;
    run.pages.push_back(page);
  }
  if (run.pages.empty() || next < range.end) {
    return fail(Error::InvalidArgument, "cannot share %zu bytes at %p: they are not allocated",
                range.size(), to_pointer(range.start));
  }
  return run;
}

Result<std::vector<LentPage>> Exports::lend(const PageRun& run, const std::shared_ptr<Loan>& loan) {
  MILLPOND_TRY(sleep_.require_awake());
  std::vector<LentPage> lent;
  for (const std::weak_ptr<ExportedPage>& each : run.pages) {
    const std::shared_ptr<ExportedPage> page = each.lock();
    const Result<LentPage> found = page != nullptr
                                       ? pages_.lend(*page, loan)
                                       : fail(Error::NotFound, "that memory has been freed");
    MILLPOND_TRY(found.error());
    lent.push_back(*found);
  }
  return lent;
}

Exports::Block Exports::tracked_block_around(Address address) const {
  const auto after = tracked_.live().upper_bound(address);
  if (after == tracked_.live().begin()) {
    return {};
  }
  const auto& [start, block] = *std::prev(after);
  return address < start + block.size ? Block{{start, start + block.size}, block.arena != nullptr}
                                      : Block{};
}

// Inside a block no cell has an entry. Those of a live block stay as they are meanwhile.
Exports::Block Exports::home_block_around(Address address) const {
  Address cell = round_down(address, kCell);
  while (map_.get(cell).kind() == BlockEntry::kNone && map_.is_backed(cell - kCell)) {
    cell -= kCell;
  }
  const BlockEntry entry = map_.get(cell);
  if (entry.kind() != BlockEntry::kLive && entry.kind() != BlockEntry::kSlab) {
    return {};
  }
  StreamCache& cache = caches_.by_id(entry.cache());
  const Locked guard(cache);
  if (map_.get(cell) != entry) {
    return {};
  }
  Range range{cell, cell + entry.size()};
  if (entry.kind() == BlockEntry::kSlab) {
    const Slab& slab = *entry.slab();
    const Address slot = address - (address - slab.start) % slab.slot_size;
    range = slab.live_slot_at(slot) != 0 ? Range{slot, slot + slab.slot_size} : Range{};
  }
  return range.contains({address, address + 1})
             ? Block{range, cache.role() == StreamCache::Role::kArena}
             : Block{};
}

Allocation Exports::allocation_around(Address address) const {
  const bool is_at_home = map_.is_backed(address);
  if (!is_at_home && windows_.holding(address) == nullptr) {
    return {};
  }
  Block block = tracked_block_around(address);
  block = block.range.empty() && is_at_home ? home_block_around(address) : block;
  if (block.range.empty()) {
    block = {{address, round_down(address, kCell) + kCell}, true};
  }
  return {block.range, block.range.end + (block.is_in_arena ? kLongestUnknownBuffer : 0)};
}

}  // namespace millpond::pool
