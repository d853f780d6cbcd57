#pragma once

#include <array>
#include <functional>

#include "pool/device/heaps.h"

namespace millpond::pool {

/// The one order in which a device makes room for anything that grows: a heap's blocks, a buffer,
/// or a tag that wakes.
///
/// 1. The other heaps give up idle pages, if the device would otherwise pass its peak of live
/// bytes.
/// 2. Any sleep or wake is waited for, and the other heaps are trimmed. This is repeated a few
///    times while it helps, as other threads may take the room.
/// 3. Tags that may overflow go to the host: first the request's own growth, then others' pages.
/// 4. The out-of-memory handler is called, and may send the request back to step 2.
///
/// The request is tried after each step.
class RoomLadder {
 public:
  struct Need {
    size_t size = 0;
    /// The heap whose blocks grow, which does its own best in each try; null for anything else.
    Heap* blocks_of = nullptr;
    /// Whether step 1 may record a device-wide event; asked only if it would. Empty for no.
    std::function<bool()> may_fence;
    /// The heap that is coming back to the device, which therefore does not overflow.
    const Heap* returning = nullptr;
    /// The heap whose buffer grows, if that may overflow.
    Heap* buffer_of = nullptr;

    [[nodiscard]] Heap* growing() const { return blocks_of != nullptr ? blocks_of : buffer_of; }
  };

  RoomLadder(const Options& options, DeviceMutex& mutex, Budget& budget, Pages& pages,
             Fences& fences, Heaps& heaps)
      : options_(options),
        mutex_(mutex),
        budget_(budget),
        pages_(pages),
        fences_(fences),
        heaps_(heaps) {}

  /// `attempt` takes the locks that it needs, and gives false if there was no room.
  Error climb(const Need& need,
              const std::function<Result<bool>()>& attempt) noexcept DEVICE_UNLOCKED;

  /// Checks a request for a block, and climbs with `serve(heap, size)`, which gives 0 for no room.
  Result<void*> allocate(size_t size, size_t alignment, const std::function<bool()>& may_fence,
                         const std::function<Result<Address>(Heap&, size_t)>& serve) noexcept
      DEVICE_UNLOCKED;

  /// After a trim, when every heap has to grow again.
  void forget_losses() DEVICE_LOCKED { losses_ = {}; }

  void set_handler(OutOfMemoryHandler handler, void* context) DEVICE_LOCKED {
    handler_ = handler;
    handler_context_ = context;
  }

 private:
  /// What step 1 has done to a heap.
  struct Losses {
    /// The bytes that it had after the last time, if it has not grown since.
    size_t left_with = SIZE_MAX;
    /// How often it has grown again.
    uint8_t count = 0;
  };

  bool may_take_from(Heap& heap) DEVICE_LOCKED;
  void release_idle_for(const Need& need, DeviceLock& lock) DEVICE_LOCKED;
  /// Whether the request is worth another try.
  bool trim_others(const Need& need, bool is_first, DeviceLock& lock) DEVICE_LOCKED;
  Result<bool> attempt_on_host(const Need& need,
                               const std::function<Result<bool>()>& attempt) DEVICE_UNLOCKED;
  /// Whether the device got any memory back.
  bool move_others_out(const Need& need, DeviceLock& lock) DEVICE_LOCKED;
  bool handler_wants_retry(size_t size, uint32_t retries, DeviceLock& lock) DEVICE_LOCKED;

  const Options& options_;
  DeviceMutex& mutex_;
  Budget& budget_;
  Pages& pages_;
  Fences& fences_;
  Heaps& heaps_;
  std::array<Losses, 1 + kMostTags> losses_ DEVICE_GUARDED;
  OutOfMemoryHandler handler_ DEVICE_GUARDED = nullptr;
  void* handler_context_ DEVICE_GUARDED = nullptr;
};

}  // namespace millpond::pool
