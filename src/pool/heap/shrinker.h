#pragma once

#include "pool/heap/collector.h"
#include "pool/heap/device_waits.h"
#include "pool/pages/home_range.h"
#include "pool/pages/regions.h"

namespace millpond::pool {

/// Gives a heap's idle memory back to the system. No cache may be locked at a call, and calls may
/// throw std::bad_alloc, losing nothing.
class Shrinker {
 public:
  Shrinker(Fences& fences, PageTable& pages, HomeRange& home, AliasWindows& windows,
           Regions& regions, StreamCaches& caches, DebugBlocks& debug, Arenas& arenas,
           DeviceWaits& waits, Collector& collector)
      : fences_(fences),
        pages_(pages),
        home_(home),
        windows_(windows),
        regions_(regions),
        caches_(caches),
        debug_(debug),
        arenas_(arenas),
        waits_(waits),
        collector_(collector) {}

  /// Waits for all that has been freed, and brings it to the idle cache.
  Error gather_everything(DeviceLock& lock) DEVICE_LOCKED;

  /// Gives back whole pages of the idle cache, smallest holes first, until `enough`. It takes
  /// none below `from`.
  Error release_idle_pages(DeviceLock& lock, size_t enough = SIZE_MAX,
                           Address from = 0) DEVICE_LOCKED;
  /// Gives back the regions that have been closed and are idle.
  Error release_closed_regions() DEVICE_LOCKED;

  /// All three. It is `mark_all_unused`, which leaves the pages mapped, then `release_unused`.
  Error trim(DeviceLock& lock) DEVICE_LOCKED;
  Error mark_all_unused(DeviceLock& lock) DEVICE_LOCKED;
  Error release_unused(DeviceLock& lock) DEVICE_LOCKED;

 private:
  void recall_idle_pages(DeviceLock& lock) DEVICE_LOCKED;
  void mark_closed_regions() DEVICE_LOCKED;
  Error mark_idle_pages(DeviceLock& lock, size_t enough, Address from) DEVICE_LOCKED;

  Fences& fences_;
  PageTable& pages_;
  HomeRange& home_;
  AliasWindows& windows_;
  Regions& regions_;
  StreamCaches& caches_;
  DebugBlocks& debug_;
  Arenas& arenas_;
  DeviceWaits& waits_;
  Collector& collector_;
};

}  // namespace millpond::pool
