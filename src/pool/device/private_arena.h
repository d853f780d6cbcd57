#pragma once

#include <memory>
#include <vector>

#include "pool/device/room_ladder.h"
#include "pool/device/tracer.h"

namespace millpond::pool {

/// The memory of one of a framework's private pools: an arena in each heap that it has drawn on, so
/// that each block sleeps with its own tag. Thread-safe. `millpond::detail::allocate_in` and its
/// neighbours say what each call promises.
class PrivateArena {
 public:
  struct SavedPart {
    Heap* heap;
    Checkpoint checkpoint;
  };
  using Saved = std::vector<SavedPart>;

  PrivateArena(DeviceMutex& mutex, Heaps& heaps, RoomLadder& ladder, const Tracer& tracer)
      : mutex_(mutex), heaps_(heaps), ladder_(ladder), tracer_(tracer) {}
  PrivateArena(const PrivateArena&) = delete;
  PrivateArena& operator=(const PrivateArena&) = delete;

  Result<void*> allocate(size_t size, size_t alignment,
                         Arena::StreamName stream) noexcept DEVICE_UNLOCKED;
  void* reuse(size_t size, size_t alignment, Arena::StreamName stream) noexcept DEVICE_UNLOCKED;
  Error deallocate(void* block, StreamHandle stream) noexcept DEVICE_UNLOCKED;

  /// Releases its arenas. A later allocation opens new ones.
  Error release() noexcept DEVICE_UNLOCKED;

  Result<Saved> checkpoint(std::span<void* const> blocks) noexcept DEVICE_UNLOCKED;
  Error rewind(const Saved& saved) noexcept DEVICE_UNLOCKED;

  /// With `by_page`, one segment for each of the main heap's pages.
  Result<std::vector<ArenaSegment>> describe(bool by_page) noexcept DEVICE_UNLOCKED;

 private:
  struct Part {
    Heap* heap;
    std::shared_ptr<Arena> arena;
  };

  const std::shared_ptr<Arena>& arena_in(Heap& heap) DEVICE_LOCKED;

  DeviceMutex& mutex_;
  Heaps& heaps_;
  RoomLadder& ladder_;
  const Tracer& tracer_;
  std::vector<Part> open_ DEVICE_GUARDED;
  /// These may still have live blocks.
  std::vector<Part> released_ DEVICE_GUARDED;
};

}  // namespace millpond::pool
