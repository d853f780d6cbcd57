#include "pool/holes.h"

#include <algorithm>

namespace millpond::pool {

void Holes::add_if_small(Lane& lane, FreeList::Index index, size_t min_size) {
  if (index != FreeList::kNone && lane.heap[index].size() < min_size) {
    pieces_.push_back({lane.heap[index], &lane, index});
  }
}

void Holes::gather(std::span<Lane* const> lanes, size_t min_size, std::span<const Range> gaps) {
  lanes_.assign(lanes.begin(), lanes.end());
  pieces_.clear();
  ranges_.clear();
  for (Lane* lane : lanes) {
    lane->heap.for_each(min_size, [&](FreeList::Index index) {
      pieces_.push_back({lane->heap[index], lane, index});
    });
    for (const Range gap : gaps) {
      if (lane->labels.find(gap.start - kCell).kind() == BlockEntry::kFree) {
        add_if_small(*lane, lane->heap.ending_at(gap.start), min_size);
      }
    }
  }
  for (size_t piece = 0, count = min_size != 0 ? pieces_.size() : 0; piece < count; ++piece) {
    const Range range = pieces_[piece].range;
    for (Lane* lane : lanes) {
      add_if_small(*lane, lane->heap.ending_at(range.start), min_size);
      add_if_small(*lane, lane->heap.starting_at(range.end), min_size);
    }
  }
  std::sort(pieces_.begin(), pieces_.end(),
            [](const Piece& a, const Piece& b) { return a.range.start < b.range.start; });
  const auto same = [](const Piece& a, const Piece& b) { return a.range.start == b.range.start; };
  pieces_.erase(std::unique(pieces_.begin(), pieces_.end(), same), pieces_.end());

  for (const Piece& piece : pieces_) {
    if (!ranges_.empty() && ranges_.back().end == piece.range.start &&
        !piece.lane->labels.starts_segment(piece.range.start)) {
      ranges_.back().end = piece.range.end;
    } else {
      ranges_.push_back(piece.range);
    }
  }
}

void Holes::gather_one(Lane& lane, FreeList::Index index) {
  lanes_.assign(1, &lane);
  pieces_.assign(1, {lane.heap[index], &lane, index});
  ranges_.clear();
}

std::optional<Range> Holes::best_fit(const Shape& shape) const {
  const Range* best = nullptr;
  for (const Range& hole : ranges_) {
    if (hole.contains(shape.place_from(hole.start)) &&
        (best == nullptr || hole.size() < best->size())) {
      best = &hole;
    }
  }
  return best == nullptr ? std::nullopt : std::optional(shape.place_from(best->start));
}

std::span<const Range> Holes::after(Address address) const {
  const auto first = std::partition_point(ranges_.begin(), ranges_.end(),
                                          [&](Range hole) { return hole.end <= address; });
  return std::span(ranges_).subspan(static_cast<size_t>(first - ranges_.begin()));
}

void Holes::claim(std::span<Range> parts) {
  for (Lane* lane : lanes_) {
    lane->heap.reserve(parts.size());
  }
  // From the top down, because a cut leaves the block's index with what lies below.
  std::sort(parts.begin(), parts.end(), [](Range a, Range b) { return a.start > b.start; });
  for (const Range part : parts) {
    auto piece = std::partition_point(pieces_.begin(), pieces_.end(), [&](const Piece& each) {
      return each.range.end <= part.start;
    });
    for (; piece != pieces_.end() && piece->range.start < part.end; ++piece) {
      piece->lane->heap.cut(piece->index, piece->range.overlap(part));
    }
    lanes_.front()->labels.set(part.start, BlockEntry::held(part.size()));
  }
}

}  // namespace millpond::pool
