#pragma once

#include <list>
#include <span>
#include <vector>

#include "pool/pages/page_table.h"
#include "pool/streams/holes.h"
#include "pool/streams/pending_uses.h"

namespace millpond::pool {

/// Runs of pages mapped a second time, side by side, so that scattered holes serve as one block.
///
/// A block in a window borrows its bytes from their home, and they merge there again when it is
/// freed. The home range therefore never fragments into unbacked holes, and a window stays good for
/// whenever the same pages are free again. Only `AliasWindows` writes one.
struct AliasWindow {
  Range range;
  /// Home ranges, in the window's order. Empty once one of its pages has gone; it then takes no new
  /// block.
  std::vector<Range> runs;
  /// The same page by page, for as many as may be mapped.
  std::vector<Range> pages;
  size_t live_blocks = 0;
  uint64_t last_use = 0;
  /// It goes as soon as nothing uses it.
  bool is_retired = true;
  /// What may still be using the window's addresses through freed blocks.
  PendingUses uses;
};

/// A place for a block: in a window, or at home if that is null.
struct Place {
  AliasWindow* window = nullptr;
  Address address = 0;
};

/// The alias windows of a heap. Calls may throw std::bad_alloc, losing nothing.
class AliasWindows {
 public:
  explicit AliasWindows(PageTable& pages) : pages_(pages) {}
  ~AliasWindows();
  AliasWindows(const AliasWindows&) = delete;
  AliasWindows& operator=(const AliasWindows&) = delete;

  /// Room for `shape` in an existing window, all of it in `holes`; `parts` gets its home ranges.
  /// An arena keeps its windows mapped in any case, so it is also offered retired ones.
  Place find(const Holes& holes, const Shape& shape, bool for_arena,
             std::vector<Range>& parts) DEVICE_LOCKED;

  /// Chooses the runs of a new window, and returns how many bytes they fall short of `size`.
  size_t plan(const Holes& holes, size_t size, std::vector<Range>& runs) const DEVICE_LOCKED;

  /// Maps the runs as a new window, after making room among the old ones.
  Error create(std::span<const Range> runs) DEVICE_LOCKED;

  void add_block(AliasWindow& window) DEVICE_LOCKED { ++window.live_blocks; }
  /// After this, `remove_block` with the same uses and a few more cannot throw.
  void prepare_removal(AliasWindow& window, const PendingUses& uses) DEVICE_LOCKED;
  /// The window stays mapped until the uses, and `lifetime` unless it is null, are over. No stream
  /// cache may be locked.
  void remove_block(AliasWindow& window, Range block, const PendingUses& uses,
                    const std::shared_ptr<const Lifetime>& lifetime) DEVICE_LOCKED;

  /// Before these pages are released, as no window may offer them afterwards. They are in order.
  void forget_pages(std::span<const Range> pages) DEVICE_LOCKED;
  void retire_all() DEVICE_LOCKED;
  /// Removes at `most` so many retired windows that nothing uses. With `lock`, the mutex is free
  /// while they are unmapped.
  Error destroy_retired(DeviceLock* lock, size_t most = SIZE_MAX) DEVICE_LOCKED;

  /// Null if no window has the address.
  [[nodiscard]] const AliasWindow* holding(Address address) const DEVICE_LOCKED;

  /// The windows that stay mapped only for their blocks, or for what may be using those.
  [[nodiscard]] size_t retired_count() const DEVICE_LOCKED {
    return windows_.size() - cached_.size();
  }

  void forget_history() DEVICE_LOCKED { bytes_mapped_ = 0; }
  /// Bytes mapped into windows since `forget_history`.
  [[nodiscard]] size_t bytes_mapped() const DEVICE_LOCKED { return bytes_mapped_; }

 private:
  /// Bounds both the addresses that idle windows take and the time of `find`.
  static constexpr size_t kCachedWindows = 128;

  struct Candidate {
    Range hole;
    /// Its whole pages; or, if it has none, the one edge of a page that it has.
    Range pages;
  };

  size_t join(std::span<const Candidate> candidates, size_t size,
              std::vector<Range>& runs) const DEVICE_LOCKED;
  Error map(AliasWindow& window, std::span<const Range> runs) DEVICE_LOCKED;
  void retire(AliasWindow& window) DEVICE_LOCKED;
  [[nodiscard]] bool crowds_the_program(size_t more) const DEVICE_LOCKED;
  void retire_oldest() DEVICE_LOCKED;
  /// False if it must be tried again later.
  Result<bool> unmap(const AliasWindow& window, DeviceLock* lock) DEVICE_LOCKED;

  PageTable& pages_;
  std::list<AliasWindow> windows_ DEVICE_GUARDED;
  /// Those not retired, oldest first: searched in that order, a repeated workload repeats its
  /// choices.
  std::vector<AliasWindow*> cached_ DEVICE_GUARDED;
  uint64_t clock_ DEVICE_GUARDED = 0;
  size_t bytes_mapped_ DEVICE_GUARDED = 0;
};

}  // namespace millpond::pool
