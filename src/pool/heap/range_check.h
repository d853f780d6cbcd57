#pragma once

#include "pool/heap/sleep_state.h"
#include "pool/heap/tracked_blocks.h"
#include "pool/pages/home_range.h"
#include "pool/pages/regions.h"

namespace millpond::pool {

/// Checks the range of a copy against the block of a heap that it starts in.
class RangeCheck {
 public:
  RangeCheck(DeviceMutex& mutex, const SleepState& sleep, const BlockMap& map,
             const HomeRange& home, const Regions& regions, const StreamCaches& caches,
             const TrackedBlocks& tracked)
      : mutex_(mutex),
        sleep_(sleep),
        map_(map),
        home_(home),
        regions_(regions),
        caches_(caches),
        tracked_(tracked) {}

  /// `kind` is what the directory says of the start. False if the heap does not have that after
  /// all; an error if the range runs past its block, or may not be touched that way now. At home it
  /// takes no mutex.
  Result<bool> check(Range range, AddressKind kind, bool writes) const noexcept DEVICE_UNLOCKED;

 private:
  Result<bool> check_at_home(Range range) const;
  Result<bool> check_slot(Range range) const;
  Result<bool> check_tracked(Range range) const DEVICE_LOCKED;
  Result<bool> check_region(Range range, bool writes) const DEVICE_LOCKED;

  DeviceMutex& mutex_;
  const SleepState& sleep_;
  const BlockMap& map_;
  const HomeRange& home_;
  const Regions& regions_;
  const StreamCaches& caches_;
  const TrackedBlocks& tracked_;
};

}  // namespace millpond::pool
