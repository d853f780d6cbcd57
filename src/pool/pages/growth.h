#pragma once

#include <optional>

#include "pool/pages/alias_windows.h"
#include "pool/pages/home_range.h"
#include "pool/streams/stream_caches.h"

namespace millpond::pool {

/// Too little to be worth saving. As a first segment, it lets one fence serve a batch of small
/// frees with no stream.
inline constexpr size_t kMinPool = 16 * kMiB;
/// Growth this large first asks whether the device has it, rather than fill the device and fail.
inline constexpr size_t kLargeGrowth = 256 * kMiB;

/// The calling thread is about to take this many bytes in small blocks that will live and die
/// together, so they may share large pages. 0 when it has done.
void expect_small_blocks(size_t bytes) noexcept;

/// Decides when, where and in what pages a heap grows, and grows it.
class Growth {
 public:
  enum class Style : uint8_t {
    /// In pages that are small enough to move, and for all but large blocks ahead of need.
    kMovable,
    /// By just what is needed, for memory that is dear or is someone else's.
    kExact,
  };

  /// New memory, to be put at the start of `gap`; the gap is empty for a plain segment.
  struct Step {
    Range gap;
    size_t bytes = 0;
    /// The block that it is for will end inside its last granule.
    bool shares_its_end = false;
    bool is_for_window = false;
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
  [[nodiscard]] size_t room() const DEVICE_LOCKED { return round_down(pages_.room(), kGranule); }
  /// Whether no amount of growth or waiting could serve `size` more. Asks the driver.
  [[nodiscard]] bool is_hopeless(size_t size) const DEVICE_LOCKED;

  /// How much more the heap may take for a request of `size` before moving pages is the better way.
  [[nodiscard]] size_t allowance(size_t size) const DEVICE_LOCKED;

  /// Whether to map a window for a request of `size`, rather than grow by `saving` more.
  [[nodiscard]] bool is_worth_a_window(size_t saving, size_t size) const DEVICE_LOCKED;

  /// The least growth that gives `shape` a place in one piece.
  [[nodiscard]] std::optional<Step> for_shape(const Holes& holes, std::span<const Range> gaps,
                                              const Shape& shape) const DEVICE_LOCKED;

  /// Growth of up to the `bytes` that a window lacks: in the gap of `step`, which is for the block
  /// in one piece, or else wherever there are most addresses.
  [[nodiscard]] std::optional<Step> for_window(std::optional<Step> step,
                                               size_t bytes) const DEVICE_LOCKED;
  /// Growth of the small zone, unless that is full.
  [[nodiscard]] std::optional<Step> for_small_block(bool is_slab) const DEVICE_LOCKED;

  /// How much the small zone has grown, lately, while the heap had memory to spare elsewhere; 0
  /// while that is not worth giving back.
  [[nodiscard]] size_t surplus() const DEVICE_LOCKED;
  /// The large pages given back beyond that, which finer ones have not yet replaced.
  [[nodiscard]] size_t credit() const DEVICE_LOCKED { return credit_; }
  void note_trade(size_t bytes) DEVICE_LOCKED {
    credit_ += excess(bytes, surplus_);
    surplus_ = excess(surplus_, bytes);
  }

  /// Adds at least the step, and at most `room`, to the idle cache. No cache may be locked.
  Error grow(Step step, size_t room, size_t request_size, DeviceLock& lock) DEVICE_LOCKED;

 private:
  [[nodiscard]] size_t reserved() const DEVICE_LOCKED {
    return pages_.reserved(PageTable::Use::kBlocks);
  }
  [[nodiscard]] size_t peak_with(size_t size) const;
  [[nodiscard]] size_t max_page(size_t bytes) const DEVICE_LOCKED;
  [[nodiscard]] size_t page_size(Step step, size_t request_size) const DEVICE_LOCKED;
  [[nodiscard]] size_t small_zone_page() const DEVICE_LOCKED;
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
  size_t surplus_ DEVICE_GUARDED = 0;
  size_t credit_ DEVICE_GUARDED = 0;
};

}  // namespace millpond::pool
