#include "pool/blocks/free_list.h"

#include "core/failure.h"

namespace millpond::pool {

FreeList::Index FreeList::find(const Shape& shape) const {
  const Index index = find(shape.size);
  if (index == kNone || nodes_[index].contains(shape.place_from(nodes_[index].start))) {
    return index;
  }
  return find(shape.padded_size());
}

FreeList::Index FreeList::find_small(const Shape& shape) const {
  const Index index = find_small(shape.size);
  if (index == kNone || nodes_[index].contains(shape.place_from(nodes_[index].start))) {
    return index;
  }
  return find_small(shape.padded_size());
}

void FreeList::note_untouched(Epoch newest) {
  const size_t least = std::max(bytes_ / (2 * UntouchedRanges::kMost), kGranule);
  for_each(least, [&](Index index) { untouched_.add(nodes_[index], newest); });
}

Address FreeList::take_back(Index index, size_t size) {
  Node& node = nodes_[index];
  map_.set(node.end - kCell, {});
  top_ -= node.end == top_ ? size : 0;
  bytes_ -= size;
  node.end -= size;
  node.dirty_end = std::min(node.dirty_end, node.end);
  rebin(index);
  map_.set(node.end - kCell, BlockEntry::free(cache_, index));
  return node.end;
}

void FreeList::cut(Index index, Range part) {
  const FreeBlock whole = nodes_[index];
  bytes_ -= part.size();
  map_.set(whole.start, {});
  map_.set(whole.end - kCell, {});
  const auto keep = [&](Index kept, Range range) {
    static_cast<FreeBlock&>(nodes_[kept]) = {range, std::min(whole.dirty_end, range.end),
                                             whole.epoch};
    link(kept, bin_of(range));
    map_.set(range.start, BlockEntry::free(cache_, kept));
    map_.set(range.end - kCell, BlockEntry::free(cache_, kept));
  };
  if (whole.start < part.start) {
    unlink(index);
    keep(index, {whole.start, part.start});
  } else {
    recycle(index);
  }
  if (part.end < whole.end) {
    keep(take_spare(), {part.end, whole.end});
  }
}

void FreeList::forget_top() {
  top_ = 0;
  if (heads_[kTopBin] != kNone) {
    rebin(heads_[kTopBin]);
  }
}

void FreeList::sort_by_address() {
  for (unsigned bin = next_bin(0); bin != kBins; bin = next_bin(bin + 1)) {
    // An insertion sort, as a bin is in order but for its first few.
    for (Index index = nodes_[heads_[bin]].next, next = kNone; index != kNone; index = next) {
      next = nodes_[index].next;
      Index below = nodes_[index].previous;
      while (below != kNone && nodes_[below].start > nodes_[index].start) {
        below = nodes_[below].previous;
      }
      if (below != nodes_[index].previous) {
        unlink(index);
        Index& place = below == kNone ? heads_[bin] : nodes_[below].next;
        nodes_[index].previous = below;
        nodes_[index].next = std::exchange(place, index);
        nodes_[nodes_[index].next].previous = index;
      }
    }
  }
}

void FreeList::add_spares(size_t count) {
  const size_t first = nodes_.size();
  nodes_.resize(first + std::max({count, first / 2, size_t{16}}));
  for (size_t index = nodes_.size(); index-- > first;) {
    nodes_[index].next = spares_;
    spares_ = static_cast<Index>(index);
    ++spare_count_;
  }
}

Error FreeList::validate() const {
  const auto broken = [&](const char* what) {
    return fail(Error::Internal, "the free list of cache %u is broken: %s", unsigned{cache_}, what);
  };
  size_t bytes = 0;
  size_t count = 0;
  for (unsigned bin = 0; bin < kBins; ++bin) {
    if ((heads_[bin] != kNone) != (next_bin(bin) == bin)) {
      return broken("the bitmap disagrees with a bin");
    }
    Index previous = kNone;
    for (Index index = heads_[bin]; index != kNone; previous = index, index = nodes_[index].next) {
      const Node& node = nodes_[index];
      if (node.empty() || (node.start | node.end) % kCell != 0 || ++count >= nodes_.size()) {
        return broken("a block is empty, misaligned or in a cycle");
      }
      if (node.previous != previous || node.bin != bin || bin_of(node) != bin) {
        return broken("a block is in the wrong list");
      }
      const BlockEntry entry = BlockEntry::free(cache_, index);
      if (map_.get(node.start) != entry || map_.get(node.end - kCell) != entry) {
        return broken("a block's entries are wrong");
      }
      if (starting_at(node.end) != kNone) {
        return broken("two neighbours were not merged");
      }
      bytes += node.size();
    }
  }
  if (bytes != bytes_ || count + spare_count_ + 1 != nodes_.size()) {
    return broken("its totals are wrong");
  }
  return Error::Ok;
}

}  // namespace millpond::pool
