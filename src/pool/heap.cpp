#include "pool/heap.h"

#include "core/failure.h"

namespace millpond::pool {

Heap::Index Heap::find(const Shape& shape) const {
  const Index index = find(shape.size);
  if (index == kNone || nodes_[index].contains(shape.place_from(nodes_[index].start))) {
    return index;
  }
  return find(shape.padded_size());
}

Heap::Index Heap::find_in_slab_zone(const Shape& shape) const {
  for (const size_t size : {shape.size, shape.padded_size()}) {
    const unsigned bin = next_bin(zone_bin(size));
    if (bin < kZoneBins &&
        nodes_[heads_[bin]].contains(shape.place_from(nodes_[heads_[bin]].start))) {
      return heads_[bin];
    }
  }
  return kNone;
}

void Heap::cut(Index index, Range part) {
  const FreeBlock whole = nodes_[index];
  bytes_ -= part.size();
  labels_.set(whole.start, {});
  labels_.set(whole.end - kCell, {});
  const auto keep = [&](Index kept, Range range) {
    static_cast<FreeBlock&>(nodes_[kept]) = {range, std::min(whole.dirty_end, range.end),
                                             whole.epoch};
    link(kept, bin_of(range));
    labels_.set(range.start, Label::free(lane_, kept));
    labels_.set(range.end - kCell, Label::free(lane_, kept));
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

void Heap::forget_top() {
  top_ = 0;
  if (heads_[kTopBin] != kNone) {
    rebin(heads_[kTopBin]);
  }
}

void Heap::add_spares(size_t count) {
  const size_t first = nodes_.size();
  nodes_.resize(first + std::max({count, first / 2, size_t{16}}));
  for (size_t index = nodes_.size(); index-- > first;) {
    nodes_[index].next = spares_;
    spares_ = static_cast<Index>(index);
    ++spare_count_;
  }
}

Error Heap::validate() const {
  const auto broken = [&](const char* what) {
    return fail(Error::Internal, "the heap of lane %u is broken: %s", unsigned{lane_}, what);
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
      const Label label = Label::free(lane_, index);
      if (labels_.get(node.start) != label || labels_.get(node.end - kCell) != label) {
        return broken("a block's labels are wrong");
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
