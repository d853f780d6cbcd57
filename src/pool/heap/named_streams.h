#pragma once

#include <span>

#include "pool/heap/arena_layout.h"
#include "pool/heap/checkpoint.h"
#include "pool/heap/miss_path.h"

namespace millpond::pool {

/// Serves a framework's private pools from the arenas of one heap, through their named streams.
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

  /// From what the stream has freed in the arena, or 0. Makes no driver call.
  Result<Address> reuse(const std::shared_ptr<Arena>& arena, Arena::StreamName name, size_t size,
                        size_t alignment) DEVICE_LOCKED;
  /// The same, or else from the heap's idle memory, as for a call with no stream; 0 if there is
  /// none.
  Result<Address> allocate(const std::shared_ptr<Arena>& arena, Arena::StreamName name, size_t size,
                           size_t alignment, DeviceLock& lock) DEVICE_LOCKED;

  /// Of those of `blocks` that are live in the arena.
  [[nodiscard]] Checkpoint checkpoint(const std::shared_ptr<Arena>& arena,
                                      std::span<void* const> blocks) const DEVICE_LOCKED;
  Error restore(const Checkpoint& checkpoint) DEVICE_LOCKED {
    return checkpoint.restore(map_, caches_, tracked_);
  }
  void undo(const Checkpoint& checkpoint) DEVICE_LOCKED;

  void describe(const Arena& arena, std::vector<ArenaSegment>& segments) const DEVICE_LOCKED {
    pool::describe(arena, tracked_, segments);
  }

 private:
  Result<Request> request_for(const std::shared_ptr<Arena>& arena, Arena::StreamName name,
                              size_t size, size_t alignment) DEVICE_LOCKED;

  const SleepState& sleep_;
  BlockMap& map_;
  StreamCaches& caches_;
  TrackedBlocks& tracked_;
  Placer& placer_;
  MissPath& miss_path_;
};

}  // namespace millpond::pool
