#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pool/streams/stream_cache.h"

namespace millpond::pool {

/// The free memory of a few caches seen as one, merged across them. The caches stay locked from
/// `gather` until the last use. One object is reused, so that a warm miss takes no host memory.
class Holes {
 public:
  explicit Holes(BlockMap& map) : map_(map) {}

  /// Blocks under `min_size` are left out, unless they touch a larger one or end at one of `gaps`.
  void gather(std::span<StreamCache* const> caches, size_t min_size,
              std::span<const Range> gaps = {});

  /// Just one block, for `claim`.
  void gather_one(StreamCache& cache, FreeList::Index index) MILLPOND_REQUIRES(cache);

  /// In address order.
  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }

  /// The place in the smallest hole that has room.
  [[nodiscard]] std::optional<Range> best_fit(const Shape& shape) const;

  /// The holes that end after `address`.
  [[nodiscard]] std::span<const Range> after(Address address) const;

  /// Takes parts of holes out of their caches and marks them as held. Sorts `parts`. Throws
  /// std::bad_alloc, having changed nothing.
  void claim(std::span<Range> parts);

 private:
  struct Piece {
    Range range;
    StreamCache* cache;
    FreeList::Index index;
  };

  void add_if_small(StreamCache& cache, FreeList::Index index, size_t min_size)
      MILLPOND_REQUIRES(cache);

  BlockMap& map_;
  std::vector<Piece> pieces_;
  std::vector<Range> ranges_;
  std::vector<StreamCache*> caches_;
};

}  // namespace millpond::pool
