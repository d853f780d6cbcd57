#pragma once

#include <millpond/detail/arena_calls.h>

#include <map>
#include <tuple>

#include "backend/fences.h"
#include "core/locks.h"
#include "core/range.h"

namespace millpond::runtime {

/// An arena in which each block is one segment of a source. Symmetric memory needs that, as it
/// keeps its signals beside each segment. The calls are those of `arena_calls.h`. Thread-safe; they
/// may throw std::bad_alloc, losing nothing.
class WholeSegments {
 public:
  /// The source is asked for multiples of `unit`.
  WholeSegments(detail::ForeignSource source, size_t unit, backend::Fences& fences)
      : source_(std::move(source)), unit_(unit), fences_(fences) {}

  Result<void*> allocate(size_t size, const detail::ArenaStream& stream);
  void* reuse(size_t size, const detail::ArenaStream& stream);
  Error deallocate(void* block);

  /// Gives back the free segments.
  Error trim();
  [[nodiscard]] size_t bytes() const;
  [[nodiscard]] std::vector<detail::ArenaSegment> describe(
      Span<const detail::ArenaBlock> blocks) const;

 private:
  /// Who may reuse a segment: a stream, under a tag, for small blocks or for large.
  using Owner = std::tuple<CUstream_st*, uint64_t, bool, size_t, bool>;
  struct Key {
    Owner owner;
    size_t size = 0;
    /// The oldest that fits is reused, so that ranks choose alike though they free in other orders.
    uint64_t number = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): it objects to the compiler's own 0.
    friend auto operator<=>(const Key&, const Key&) = default;
  };
  /// To their starts.
  using Segments = std::map<Key, void*>;

  static Owner owner_of(size_t size, const detail::ArenaStream& stream);
  Error wait_for_device();

  const detail::ForeignSource source_;
  const size_t unit_;
  backend::Fences& fences_;
  mutable Mutex mutex_{LockRank::kLastMutex};
  Segments free_ MILLPOND_GUARDED_BY(mutex_);
  /// Each keeps its entry of `free_`, so that a free cannot fail.
  std::map<void*, Segments::node_type> live_ MILLPOND_GUARDED_BY(mutex_);
  std::atomic<size_t> bytes_{0};
  std::atomic<uint64_t> count_{0};
};

}  // namespace millpond::runtime
