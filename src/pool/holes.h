#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pool/lane.h"

namespace millpond::pool {

/// The free memory of a few lanes seen as one, merged across them. The lanes stay locked from
/// `gather` until the last use. One object is reused, so that a warm miss takes no heap.
class Holes {
 public:
  /// Blocks under `min_size` are left out, unless they touch a larger one or end at one of `gaps`.
  void gather(std::span<Lane* const> lanes, size_t min_size, std::span<const Range> gaps = {});

  /// Just one block, for `claim`.
  void gather_one(Lane& lane, FreeList::Index index);

  /// In address order.
  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }

  /// The place in the smallest hole that has room.
  [[nodiscard]] std::optional<Range> best_fit(const Shape& shape) const;

  /// The holes that end after `address`.
  [[nodiscard]] std::span<const Range> after(Address address) const;

  /// Takes parts of holes out of their lanes and labels them as held. Sorts `parts`. Throws
  /// std::bad_alloc, having changed nothing.
  void claim(std::span<Range> parts);

 private:
  struct Piece {
    Range range;
    Lane* lane;
    FreeList::Index index;
  };

  void add_if_small(Lane& lane, FreeList::Index index, size_t min_size);

  std::vector<Piece> pieces_;
  std::vector<Range> ranges_;
  std::vector<Lane*> lanes_;
};

}  // namespace millpond::pool
