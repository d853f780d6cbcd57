#pragma once

#include <millpond/detail/nap_calls.h>

#include "pool/heap/sleep_state.h"
#include "pool/heap/tracked_blocks.h"
#include "pool/pages/home_range.h"

namespace millpond::pool {

/// One heap's share of a nap.
struct NapPart {
  /// In order.
  std::vector<Range> pages;
  /// The blocks that touch them.
  std::vector<Address> blocks;
  /// A tracked block that has the free bytes of those pages, or 0.
  Address filler = 0;
  /// See `detail::Nap::bytes`.
  size_t bytes = 0;
};

/// Keeps the pages of a nap from everything else in a heap. No call reaches the driver, and no
/// cache may be locked. Calls may throw std::bad_alloc, losing nothing.
class Napper {
 public:
  Napper(const SleepState& sleep, BlockMap& map, PageTable& pages, HomeRange& home,
         AliasWindows& windows, StreamCaches& caches, TrackedBlocks& tracked)
      : sleep_(sleep),
        map_(map),
        pages_(pages),
        home_(home),
        windows_(windows),
        caches_(caches),
        tracked_(tracked) {}

  /// Chooses the pages that hold only these blocks and idle bytes. A block on them that is freed is
  /// not reused before the lifetime is over.
  Result<NapPart> begin(std::span<const millpond::detail::NapBlock> blocks,
                        const std::shared_ptr<const Lifetime>& lifetime) DEVICE_LOCKED;
  /// The pages are usable again.
  void end(const NapPart& part) DEVICE_LOCKED;

  [[nodiscard]] size_t napping_bytes(const TrackedBlock& block) const DEVICE_LOCKED;

  /// All its blocks have been freed, and no graph can use them.
  [[nodiscard]] bool is_abandoned(const NapPart& part,
                                  const Lifetime& lifetime) const DEVICE_LOCKED;
  /// Ends an abandoned one by marking its pages for release.
  void discard(const NapPart& part) DEVICE_LOCKED;

 private:
  Address fill_free_bytes(const std::vector<Range>& pages) DEVICE_LOCKED;
  void cut_out(TrackedBlock& block, const std::vector<Range>& pages) DEVICE_LOCKED;

  const SleepState& sleep_;
  BlockMap& map_;
  PageTable& pages_;
  HomeRange& home_;
  AliasWindows& windows_;
  StreamCaches& caches_;
  TrackedBlocks& tracked_;
};

}  // namespace millpond::pool
