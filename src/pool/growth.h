#pragma once

#include <optional>

#include "pool/holes.h"
#include "pool/state.h"

namespace millpond::pool {

/// Lets one fence serve a batch of small stream-less frees.
inline constexpr size_t kMinPool = 16 * kMiB;
/// Growth this large first asks whether the device has it, rather than fill the device and fail.
inline constexpr size_t kLargeGrowth = 256 * kMiB;

/// Decides when, where and in what pages a pool grows, and grows it. The pool's mutex guards it.
class Growth {
 public:
  /// New memory, to be put at the start of `gap`; the gap is empty for a plain segment.
  struct Step {
    Range gap;
    size_t bytes = 0;
  };

  explicit Growth(State& state) : state_(state) {}

  /// The largest page that a pool under this limit makes.
  static size_t largest_page(size_t limit);

  /// What the limit leaves.
  [[nodiscard]] size_t room() const;

  /// How much more the pool may take for a request of `size` before moving pages is the better way.
  [[nodiscard]] size_t allowance(size_t size) const;

  /// Whether to map a view for a request of `size`, rather than grow by `saving` more.
  [[nodiscard]] bool is_worth_a_view(size_t saving, size_t size) const;

  /// The least growth that gives `shape` a place in one piece.
  [[nodiscard]] std::optional<Step> for_shape(const Holes& holes, std::span<const Range> gaps,
                                              const Shape& shape) const;

  /// Growth of up to `bytes`, wherever there are most addresses.
  static std::optional<Step> anywhere(std::span<const Range> gaps, size_t bytes);

  /// Adds at least the step, and at most `room`, to the shared lane. No lane may be locked.
  Error grow(Step step, size_t room, size_t request_size);

 private:
  [[nodiscard]] size_t peak_with(size_t size) const;
  [[nodiscard]] size_t page_size(size_t bytes, size_t request_size) const;

  State& state_;
  /// Added to segments once one has come back misaligned.
  size_t segment_padding_ = 0;
};

}  // namespace millpond::pool
