#pragma once

#include "pool/heap/sleep_state.h"
#include "pool/heap/tracked_blocks.h"
#include "pool/pages/home_range.h"

namespace millpond::pool {

/// The pages behind a range of addresses, in its order. It keeps none of them.
struct PageRun {
  std::vector<std::weak_ptr<ExportedPage>> pages;
  /// Of the range, in the first page.
  size_t offset = 0;
};

/// What code that knows only cudaMalloc should take for the allocation around an address.
struct Allocation {
  Range range;
  /// How far a buffer at that address may reach. A graph goes on using blocks that were freed, and
  /// those leave no trace of their size.
  Address reach = 0;
};

/// Finds the pages of a heap's blocks for other processes. The heap has virtual memory. Calls may
/// throw std::bad_alloc, losing nothing.
class Exports {
 public:
  Exports(const SleepState& sleep, const BlockMap& map, PageTable& pages,
          const AliasWindows& windows, const StreamCaches& caches, const TrackedBlocks& tracked)
      : sleep_(sleep),
        map_(map),
        pages_(pages),
        windows_(windows),
        caches_(caches),
        tracked_(tracked) {}

  /// Those of `range`, and as many after it as are mapped up to `reach`.
  Result<PageRun> pages_of(Range range, Address reach) DEVICE_LOCKED;
  /// The loan is already held. Their handles stay good until it is not.
  Result<std::vector<LentPage>> lend(const PageRun& run,
                                     const std::shared_ptr<Loan>& loan) DEVICE_LOCKED;

  /// The live block; or where there is none, the rest of the cell. Empty if nothing is mapped.
  [[nodiscard]] Allocation allocation_around(Address address) const DEVICE_LOCKED;

 private:
  struct Block {
    Range range;
    bool is_in_arena = false;
  };

  [[nodiscard]] Block tracked_block_around(Address address) const DEVICE_LOCKED;
  [[nodiscard]] Block home_block_around(Address address) const DEVICE_LOCKED;

  const SleepState& sleep_;
  const BlockMap& map_;
  PageTable& pages_;
  const AliasWindows& windows_;
  const StreamCaches& caches_;
  const TrackedBlocks& tracked_;
};

}  // namespace millpond::pool
