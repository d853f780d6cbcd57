#pragma once

#include "pool/heap/checkpoint.h"
#include "pool/heap/miss_path.h"

namespace millpond::pool {

/// Serves the misses and the slow frees of an arena's named streams.
/// Calls may throw std::bad_alloc, losing nothing.
class NamedStreams {
 public:
  NamedStreams(const SleepState& sleep, BlockMap& map, StreamCaches& caches, TrackedBlocks& tracked,
               Placer& placer, MissPath& miss_path)
      : sleep_(sleep),
        map_(map),
        caches_(caches),
        tracked_(tracked),
        placer_(placer),
        miss_path_(miss_path) {}

  /// From what the stream has freed in the arena, or else from the heap's idle memory, as for a
  /// call with no stream; 0 if there is none.
  Result<Address> allocate(const std::shared_ptr<Arena>& arena, Arena::NamedStream& stream,
                           size_t size, size_t alignment, DeviceLock& lock) DEVICE_LOCKED;
  /// `arena` is the private pool's present one here, or null; the block may be from an earlier one.
  Error free(Address address, const std::shared_ptr<Arena>& arena) DEVICE_LOCKED;

  [[nodiscard]] std::optional<BlockPlace> locate(Address address,
                                                 Arena& arena) const DEVICE_LOCKED {
    return pool::locate(address, arena, map_, caches_, tracked_);
  }
  Error restore(const Checkpoint& checkpoint) DEVICE_LOCKED {
    return pool::restore(checkpoint, map_, caches_, tracked_);
  }

 private:
  const SleepState& sleep_;
  BlockMap& map_;
  StreamCaches& caches_;
  TrackedBlocks& tracked_;
  Placer& placer_;
  MissPath& miss_path_;
};

}  // namespace millpond::pool
