#pragma once

#include "pool/heap/device_waits.h"
#include "pool/heap/placer.h"

namespace millpond::pool {

/// Serves a request from memory that other streams have freed but may still be using, by making its
/// stream wait for them, or else the host. Each call returns the block or 0, and may throw
/// std::bad_alloc, losing nothing.
class Lenders {
 public:
  Lenders(StreamCaches& caches, TrackedBlocks& tracked, DeviceWaits& waits, Collector& collector,
          Placer& placer)
      : caches_(caches), tracked_(tracked), waits_(waits), collector_(collector), placer_(placer) {}

  /// Tries one stream after another, the likeliest first.
  Result<Address> behind_streams(Request& request, DeviceLock& lock) DEVICE_LOCKED;
  /// Takes one block that waits for its declared uses.
  Result<Address> behind_declared_uses(Request& request, DeviceLock& lock) DEVICE_LOCKED;

  /// Gets the sealed blocks of another cache: behind a wait on the request's stream, or else idle.
  /// False if there could be no wait.
  bool take_from(StreamCache& lender, Request& request, DeviceLock& lock) DEVICE_LOCKED;

 private:
  bool order_after(FencePoint point, Request& request, DeviceLock& lock) DEVICE_LOCKED;
  Result<Address> place_after_wait(Request& request, DeviceLock& lock) DEVICE_LOCKED;

  StreamCaches& caches_;
  TrackedBlocks& tracked_;
  DeviceWaits& waits_;
  Collector& collector_;
  Placer& placer_;
};

/// Whether a step of a miss has ended it, with a block or with an error.
inline bool is_settled(const Result<Address>& result) { return !result.ok() || *result != 0; }

}  // namespace millpond::pool
