#pragma once

#include <map>
#include <memory>
#include <vector>

#include "pool/device/room_ladder.h"
#include "pool/device/tracer.h"
#include "pool/heap/arena_layout.h"

namespace millpond::pool {

/// The memory of one of a framework's private pools: an arena in each heap that it has drawn on, so
/// that each block sleeps with its own tag. Thread-safe. `millpond::detail::allocate_in` and its
/// neighbours say what each call promises.
class PrivateArena {
 public:
  using Saved = std::map<Heap*, Checkpoint>;

  PrivateArena(DeviceMutex& mutex, Heaps& heaps, RoomLadder& ladder, const Tracer& tracer)
      : mutex_(mutex), heaps_(heaps), ladder_(ladder), tracer_(tracer) {}
  PrivateArena(const PrivateArena&) = delete;
  PrivateArena& operator=(const PrivateArena&) = delete;

  Result<void*> allocate(size_t size, size_t alignment,
                         Arena::StreamName stream) noexcept DEVICE_UNLOCKED;
  void* reuse(size_t size, size_t alignment, Arena::StreamName stream) noexcept DEVICE_UNLOCKED;
  Error deallocate(void* block, size_t size, Arena::StreamName stream) noexcept DEVICE_UNLOCKED;

  /// For a pool with one heap. The next choice of a block for this size does not depend on the
  /// order of the frees so far.
  void forget_order(size_t size, Arena::StreamName stream) noexcept DEVICE_UNLOCKED;

  /// Releases its arenas. A later allocation opens new ones.
  Error release() noexcept DEVICE_UNLOCKED;

  Result<Saved> checkpoint(std::span<void* const> blocks) noexcept DEVICE_UNLOCKED;
  Error rewind(const Saved& saved) noexcept DEVICE_UNLOCKED;

  /// With `by_page`, one segment for each of the main heap's pages.
  Result<std::vector<ArenaSegment>> describe(std::span<const ArenaBlock> blocks,
                                             bool by_page) noexcept DEVICE_UNLOCKED;

 private:
  /// The way into a named stream's cache with no mutex. It may be stale, which the cache then
  /// shows.
  struct Shortcut {
    uint64_t stream_id = 0;
    StreamCache* cache = nullptr;
    uint64_t cache_id = 0;
  };
  /// A heap's number and a name without its id, so that only a handle's latest stream has an entry.
  using ShortcutKey = std::pair<size_t, Arena::StreamName>;

  static ShortcutKey key_of(size_t heap_number, Arena::StreamName stream);
  Shortcut shortcut(size_t heap_number, const Arena::StreamName& stream);
  Result<Address> serve(Heap& heap, const Arena::StreamName& stream, size_t size, size_t alignment,
                        DeviceLock& lock) DEVICE_LOCKED;
  /// Null if there is none.
  std::shared_ptr<Arena> arena_in(Heap& heap) DEVICE_LOCKED;
  std::optional<BlockPlace> locate(void* block) DEVICE_LOCKED;

  DeviceMutex& mutex_;
  Heaps& heaps_;
  RoomLadder& ladder_;
  const Tracer& tracer_;
  std::map<Heap*, std::shared_ptr<Arena>> arenas_ DEVICE_GUARDED;
  SpinLock shortcuts_lock_{LockRank::kLastSpinLock};
  std::map<ShortcutKey, Shortcut> shortcuts_ MILLPOND_GUARDED_BY(shortcuts_lock_);
};

}  // namespace millpond::pool
