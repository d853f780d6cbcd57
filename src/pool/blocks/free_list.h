#pragma once

#include <millpond/error.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/locks.h"
#include "pool/blocks/block_map.h"
#include "pool/blocks/untouched_ranges.h"
#include "pool/units.h"

namespace millpond::pool {

/// A free range and what may still be using it.
struct FreeBlock : Range {
  /// Work up to `epoch` may be using the bytes below this, which is never past `end`; the rest are
  /// idle. Blocks are cut from the front, so a large idle block stays mostly idle while its front
  /// is used again and again.
  Address dirty_end = 0;
  Epoch epoch = 0;

  static FreeBlock idle(Range range) { return {range, range.start, 0}; }
  static FreeBlock pending(Range range, Epoch epoch) { return {range, range.end, epoch}; }

  /// The bytes that work after epoch `completed` may still use.
  [[nodiscard]] Range dirty(Epoch completed) const {
    return {start, epoch > completed ? std::clamp(dirty_end, start, end) : start};
  }
};

/// One cache's free blocks, all backed by memory: size bins under a bitmap, near-best fit, and
/// merging with the cache's own neighbours at once. The cache's lock guards it.
///
/// Only `reserve` throws. `insert` and `cut` each use at most one reserved node.
class FreeList {
 public:
  using Index = uint32_t;
  static constexpr Index kNone = 0;

  FreeList(BlockMap& map, CacheId cache, Address small_end)
      : map_(map), cache_(cache), small_end_(small_end), nodes_(1) {}

  void reserve(size_t count = 1) {
    if (spare_count_ < count) [[unlikely]] {
      add_spares(count);
    }
  }

  /// A block of at least `size` outside the small zone. The block at the top of the free list is
  /// the last choice, so that the placement of a repeated workload does not depend on how far the
  /// free list has grown.
  [[nodiscard]] Index find(size_t size) const;
  [[nodiscard]] Index find(const Shape& shape) const;
  /// The same inside it, for at most kMaxSmallBlock.
  [[nodiscard]] Index find_small(size_t size) const {
    const unsigned bin = next_bin(zone_bin(size));
    return bin < kZoneBins ? heads_[bin] : kNone;
  }
  [[nodiscard]] Index find_small(const Shape& shape) const;

  /// Removes the first `size` bytes of a block, and leaves their first entry for the caller to
  /// write.
  Address take_front(Index index, size_t size);

  /// The same for its last bytes. The block is larger than that.
  Address take_back(Index index, size_t size);

  /// Removes part of a block. What lies below the part keeps the block's index.
  void cut(Index index, Range part);

  /// Adds a block, whose first entry is overwritten, and returns the block that it became part of.
  const FreeBlock& insert(FreeBlock block, Epoch completed);

  [[nodiscard]] const FreeBlock& operator[](Index index) const { return nodes_[index]; }
  [[nodiscard]] Index ending_at(Address address) const {
    return neighbour(map_.get(address - kCell), address);
  }
  [[nodiscard]] Index starting_at(Address address) const {
    return neighbour(map_.get(address), address);
  }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] size_t count() const { return nodes_.size() - spare_count_ - 1; }
  [[nodiscard]] CacheId cache() const { return cache_; }

  /// A least size inside the small zone, and one outside it.
  struct Floor {
    size_t small = 0;
    size_t large = 0;
  };

  /// Visits every block that reaches the floor, and perhaps some smaller. The visitor may shrink or
  /// remove the block that it is given; a block that shrinks may be visited again.
  template <typename Visitor>
  void for_each(size_t min_size, Visitor visit) const {
    for_each(Floor{min_size, min_size}, visit);
  }
  template <typename Visitor>
  void for_each(Floor floor, Visitor visit) const MILLPOND_UNANALYSED {
    const auto next_wanted = [&, first_large = size_bin(floor.large)](unsigned from) {
      const unsigned bin = next_bin(from);
      return bin >= kZoneBins && bin < first_large ? next_bin(first_large) : bin;
    };
    for (unsigned bin = next_wanted(zone_bin(std::max(floor.small, kCell))); bin != kBins;
         bin = next_wanted(bin + 1)) {
      for (Index index = heads_[bin], next = kNone; index != kNone; index = next) {
        next = nodes_[index].next;
        visit(index);
      }
    }
  }

  /// Notes the largest blocks as untouched since `newest`, which no block's epoch is after.
  void note_untouched(Epoch newest);
  [[nodiscard]] const UntouchedRanges& untouched() const { return untouched_; }
  void forget_untouched(Epoch epoch) { untouched_.forget(epoch); }

  /// The top is wherever the next insertions reach.
  void forget_top();
  /// Makes later choices independent of the order in which blocks were inserted.
  void sort_by_address();

  Error validate() const;

 private:
  /// The small zone has the first bins: one for each size of a small block in cells, and then one
  /// for each doubling.
  static constexpr unsigned kExactBins = kMaxSmallBlock / kCell;
  static constexpr unsigned kZoneBins = kExactBins + 64;
  static constexpr unsigned kBins = kZoneBins + 512;
  static constexpr unsigned kTopBin = kBins - 1;
  static constexpr unsigned kScanLength = 4;

  struct Node : FreeBlock {
    Index previous = kNone;
    Index next = kNone;
    unsigned bin = 0;
  };

  /// Sixteen bins to each doubling.
  static unsigned size_bin(size_t size) {
    const size_t cells = size / kCell;
    const auto shift = static_cast<unsigned>(59 - std::countl_zero(cells | 16));
    return kZoneBins + shift * 16 + static_cast<unsigned>(cells >> shift);
  }
  static unsigned zone_bin(size_t size) {
    return size <= kMaxSmallBlock
               ? static_cast<unsigned>(size / kCell) - 1
               : kExactBins + static_cast<unsigned>(std::countl_zero(kMaxSmallBlock) -
                                                    std::countl_zero(size));
  }
  [[nodiscard, gnu::always_inline]] unsigned bin_of(Range range) const {
    if (range.start < small_end_) {
      return zone_bin(range.end - range.start);
    }
    return range.end == top_ ? kTopBin : size_bin(range.end - range.start);
  }
  [[nodiscard, gnu::always_inline]] Index neighbour(BlockEntry entry, Address boundary) const {
    return entry.is(BlockEntry::kFree, cache_) && !map_.starts_segment(boundary) ? entry.node()
                                                                                 : kNone;
  }

  /// The first bin from `bin` on that has a block, or kBins.
  [[nodiscard]] unsigned next_bin(unsigned bin) const;
  void link(Index index, unsigned bin);
  void unlink(Index index);
  void rebin(Index index);
  Index take_spare();
  void recycle(Index index);
  void add_spares(size_t count);

  BlockMap& map_;
  CacheId cache_;
  Address small_end_;
  Index spares_ = kNone;
  size_t spare_count_ = 0;
  size_t bytes_ = 0;
  Address top_ = 0;
  // Node 0 absorbs the writes to the ends of lists, which saves the branches.
  std::vector<Node> nodes_;
  uint64_t used_words_ = 0;
  std::array<uint64_t, kBins / 64 + 1> used_bins_{};
  UntouchedRanges untouched_;
  std::array<Index, kBins> heads_{};
};

[[gnu::always_inline]] inline unsigned FreeList::next_bin(unsigned bin) const {
  const unsigned word = bin / 64;
  if (const uint64_t here = used_bins_[word] >> (bin % 64); here != 0) {
    return bin + static_cast<unsigned>(std::countr_zero(here));
  }
  const uint64_t later = used_words_ >> (word + 1);
  if (later == 0) {
    return kBins;
  }
  const unsigned found = word + 1 + static_cast<unsigned>(std::countr_zero(later));
  return found * 64 + static_cast<unsigned>(std::countr_zero(used_bins_[found]));
}

[[gnu::always_inline]] inline void FreeList::link(Index index, unsigned bin) {
  Node& node = nodes_[index];
  node.bin = bin;
  node.previous = kNone;
  const Index next = std::exchange(heads_[bin], index);
  node.next = next;
  nodes_[next].previous = index;
  used_bins_[bin / 64] |= uint64_t{1} << (bin % 64);
  used_words_ |= uint64_t{1} << (bin / 64);
}

[[gnu::always_inline]] inline void FreeList::unlink(Index index) {
  Node* const nodes = nodes_.data();
  const unsigned bin = nodes[index].bin;
  const Index previous = nodes[index].previous;
  const Index next = nodes[index].next;
  nodes[next].previous = previous;
  *(previous == kNone ? &heads_[bin] : &nodes[previous].next) = next;
  const bool emptied = (previous | next) == kNone;
  const uint64_t word = used_bins_[bin / 64] ^= uint64_t{emptied} << (bin % 64);
  used_words_ ^= uint64_t{word == 0} << (bin / 64);
}

[[gnu::always_inline]] inline void FreeList::rebin(Index index) {
  if (const unsigned bin = bin_of(nodes_[index]); bin != nodes_[index].bin) {
    unlink(index);
    link(index, bin);
  }
}

inline FreeList::Index FreeList::take_spare() {
  const Index index = spares_;
  spares_ = nodes_[index].next;
  --spare_count_;
  return index;
}

[[gnu::always_inline]] inline void FreeList::recycle(Index index) {
  unlink(index);
  nodes_[index].next = spares_;
  spares_ = index;
  ++spare_count_;
}

[[gnu::always_inline]] inline FreeList::Index FreeList::find(size_t size) const {
  const unsigned own = size_bin(size);
  Index index = heads_[own];
  for (unsigned step = 0; index != kNone && step < kScanLength; ++step) {
    if (nodes_[index].end - nodes_[index].start >= size) {
      return index;
    }
    index = nodes_[index].next;
  }
  const unsigned bin = next_bin(own + 1);
  if (bin == kBins) [[unlikely]] {
    return kNone;
  }
  index = heads_[bin];
  return nodes_[index].end - nodes_[index].start >= size ? index : kNone;
}

[[gnu::always_inline]] inline Address FreeList::take_front(Index index, size_t size) {
  Node& node = nodes_[index];
  const Address start = node.start;
  const Range rest{start + size, node.end};
  bytes_ -= size;
  if (rest.empty()) {
    recycle(index);
    map_.set(rest.end - kCell, {});
  } else {
    node.start = rest.start;
    rebin(index);
    map_.set(rest.start, BlockEntry::free(cache_, index));
  }
  return start;
}

// Writes only the entries that change: the far end of a neighbour is usually a cache miss.
[[gnu::always_inline]] inline const FreeBlock& FreeList::insert(FreeBlock block, Epoch completed) {
  if (block.end > top_) [[unlikely]] {
    forget_top();
    top_ = block.end;
  }
  if (!untouched_.empty()) [[unlikely]] {
    untouched_.touch(block);
  }
  bytes_ += block.end - block.start;
  const BlockMap::Edges edges = map_.edges_of(block);
  const CacheId cache = cache_;
  const Index left = neighbour(edges.before.get(), block.start);
  const Index right = neighbour(edges.after.get(), block.end);
  Node* const nodes = nodes_.data();

  if (right != kNone) {
    const Node& after = nodes[right];
    edges.after.set(after.end - after.start == kCell ? BlockEntry::free(cache, right)
                                                     : BlockEntry{});
    block.end = after.end;
    if (after.epoch > completed && after.dirty_end > after.start) {
      block.dirty_end = after.dirty_end;
      block.epoch = std::max(block.epoch, after.epoch);
    }
  }
  Index index = right;
  if (left != kNone) {
    const Node& before = nodes[left];
    edges.first.set({});
    edges.before.set(before.end - before.start == kCell ? BlockEntry::free(cache, left)
                                                        : BlockEntry{});
    if (block.epoch <= completed) {
      block.dirty_end = before.dirty_end;
      block.epoch = before.epoch;
    } else if (before.dirty_end > before.start) {
      block.epoch = std::max(block.epoch, before.epoch);
    }
    block.start = before.start;
    if (right != kNone) {
      recycle(left);
      map_.set(block.start, BlockEntry::free(cache, right));
    } else {
      index = left;
      edges.last.set(BlockEntry::free(cache, left));
    }
  } else if (right != kNone) {
    edges.first.set(BlockEntry::free(cache, right));
  }

  const unsigned bin = bin_of(block);
  if (index == kNone) {
    index = take_spare();
    edges.first.set(BlockEntry::free(cache, index));
    edges.last.set(BlockEntry::free(cache, index));
    link(index, bin);
  } else if (bin != nodes[index].bin) {
    unlink(index);
    link(index, bin);
  }
  return static_cast<FreeBlock&>(nodes[index]) = block;
}

}  // namespace millpond::pool
