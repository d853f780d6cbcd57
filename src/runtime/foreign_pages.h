#pragma once

#include <millpond/detail/arena_calls.h>

#include <atomic>
#include <set>

#include "core/locks.h"
#include "pool/units.h"

namespace millpond::runtime {

/// Another allocator as a pool's source of plain segments. Only a refusal shows how much it has.
///
/// A pool can use only whole cells, and such a source is asked for no byte more than is needed. So
/// the pool is told that each segment starts at the cell below its real start. It never touches the
/// memory, and segments of whole cells that did not overlap before still do not.
class ForeignPages final : public backend::Pages {
 public:
  explicit ForeignPages(detail::ForeignSource source) : source_(std::move(source)) {}

  // For an address in a segment, or null.
  [[nodiscard]] void* to_real(void* pools) const;
  [[nodiscard]] void* to_pools(void* real) const;

  [[nodiscard]] size_t total_bytes() const override { return pool::kMaxBlock; }
  size_t free_bytes() override { return pool::kMaxBlock; }
  Result<Address> allocate_segment(size_t size) override;
  Error free_segment(Range segment) override;
  // A foreign pool has no debug mode.
  Error fill(Range /*range*/, uint8_t /*value*/) override { return Error::NotSupported; }
  Error read(Range /*range*/, uint8_t* /*destination*/) override { return Error::NotSupported; }

 private:
  /// How far past a cell the last segment starts that starts below `limit`.
  [[nodiscard]] size_t shift_below(Address limit) const;

  detail::ForeignSource source_;
  std::atomic<bool> any_is_shifted_{false};
  mutable SpinLock lock_{LockRank::kLastSpinLock};
  std::set<Address> real_starts_ MILLPOND_GUARDED_BY(lock_);
};

}  // namespace millpond::runtime
