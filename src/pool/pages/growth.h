#pragma once

#include <optional>

#include "pool/pages/alias_windows.h"
#include "pool/pages/home_range.h"
#include "pool/streams/stream_caches.h"

namespace millpond::pool {

/// Lets one fence serve a batch of small stream-less frees.
inline constexpr size_t kMinPool = 16 * kMiB;
/// Growth this large first asks whether the device has it, rather than fill the device and fail.
inline constexpr size_t kLargeGrowth = 256 * kMiB;

/// Decides when, where and in what pages a heap grows, and grows it.
class Growth {
 public:
  enum class Style : uint8_t {
    /// Ahead of need, in pages that are small enough to move.
    kMovable,
    /// In pages as large as each step. They have one address each, which keeps sleep simple.
    kFixed,
    /// By just what is needed, for memory that is dear or is someone else's.
    kExact,
  };

  /// New memory, to be put at the start of `gap`; the gap is empty for a plain segment.
  struct Step {
    Range gap;
    size_t bytes = 0;
  };

  Growth(Style style, const Budget& budget, const LiveGauge& gauge, PageTable& pages,
         HomeRange& home, const AliasWindows& windows, StreamCaches& caches)
      : style_(style),
        budget_(budget),
        gauge_(gauge),
        pages_(pages),
        home_(home),
        windows_(windows),
        caches_(caches) {}

  /// The largest page that a heap under this limit makes.
  static size_t largest_page(size_t limit);

  [[nodiscard]] bool moves_pages() const DEVICE_LOCKED {
    return style_ == Style::kMovable && home_.is_virtual() && !pages_.pages_stay();
  }

  /// What the limit leaves, in whole granules.
  [[nodiscard]] size_t room() const DEVICE_LOCKED { return round_down(budget_.room(), kGranule); }
  /// Whether no amount of growth or waiting could serve `size` more. Asks the driver.
  [[nodiscard]] bool is_hopeless(size_t size) const DEVICE_LOCKED;

  /// How much more the heap may take for a request of `size` before moving pages is the better way.
  [[nodiscard]] size_t allowance(size_t size) const DEVICE_LOCKED;

  /// Whether to map a window for a request of `size`, rather than grow by `saving` more.
  [[nodiscard]] bool is_worth_a_window(size_t saving, size_t size) const DEVICE_LOCKED;

  /// The least growth that gives `shape` a place in one piece.
  [[nodiscard]] std::optional<Step> for_shape(const Holes& holes, std::span<const Range> gaps,
                                              const Shape& shape) const DEVICE_LOCKED;

  /// Growth of up to `bytes`, wherever there are most addresses.
  static std::optional<Step> anywhere(std::span<const Range> gaps, size_t bytes);

  /// Adds at least the step, and at most `room`, to the idle cache. No cache may be locked.
  Error grow(Step step, size_t room, size_t request_size, DeviceLock& lock) DEVICE_LOCKED;

 private:
  [[nodiscard]] size_t reserved() const DEVICE_LOCKED {
    return pages_.reserved(PageTable::Use::kBlocks);
  }
  [[nodiscard]] size_t peak_with(size_t size) const;
  [[nodiscard]] size_t page_size(size_t bytes, size_t request_size) const DEVICE_LOCKED;
  Error make_idle(Range added) DEVICE_LOCKED;

  const Style style_;
  const Budget& budget_;
  const LiveGauge& gauge_;
  PageTable& pages_;
  HomeRange& home_;
  const AliasWindows& windows_;
  StreamCaches& caches_;
  /// Added to segments once one has come back misaligned.
  size_t segment_padding_ DEVICE_GUARDED = 0;
};

}  // namespace millpond::pool
