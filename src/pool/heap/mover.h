#pragma once

#include <millpond/tags.h>

#include "pool/heap/shrinker.h"
#include "pool/heap/sleep_state.h"
#include "pool/turns.h"

namespace millpond::pool {

/// Moves a tag's pages between the device and host memory, where they stay usable. It takes turns
/// with the tag's sleep. Calls may throw std::bad_alloc.
class Mover {
 public:
  /// Without `backup` the heap never moves.
  Mover(HostBackup* backup, SleepState& state, Turns& turns, PageTable& pages, DeviceWaits& waits,
        Shrinker& shrinker)
      : copies_(backup != nullptr ? backup->make_queue() : nullptr),
        state_(state),
        turns_(turns),
        pages_(pages),
        waits_(waits),
        shrinker_(shrinker) {}

  /// All of it, and its later growth. False if the device has no room, and nothing has moved.
  Result<bool> move(bool to_host, DeviceLock& lock) DEVICE_LOCKED;

  Error set_overflow(Overflow overflow, DeviceLock& lock) DEVICE_LOCKED;
  [[nodiscard]] Overflow overflow() const DEVICE_LOCKED { return overflow_; }
  /// What `move_some_out` might move.
  [[nodiscard]] size_t movable_bytes() const DEVICE_LOCKED;
  /// Moves about so many bytes to the host, if it may, and gives how many the device got back.
  size_t move_some_out(size_t bytes, DeviceLock& lock) DEVICE_LOCKED;

 private:
  using Phase = SleepState::Phase;

  template <typename Body>
  Error while_unusable(Body body, DeviceLock& lock) DEVICE_LOCKED;
  Error repair(DeviceLock& lock) DEVICE_LOCKED;
  /// Those that are in use and awake, from the last.
  [[nodiscard]] std::vector<Range> pages_on(bool host) const DEVICE_LOCKED;
  Error move_all(bool to_host, DeviceLock& lock) DEVICE_LOCKED;
  Error move_in_batches(std::span<const Range> pages, bool to_host, DeviceLock& lock) DEVICE_LOCKED;
  size_t room_at(bool host) DEVICE_LOCKED;

  /// Used by the one thread whose turn it is.
  const std::unique_ptr<CopyQueue> copies_;
  SleepState& state_;
  Turns& turns_;
  PageTable& pages_;
  DeviceWaits& waits_;
  Shrinker& shrinker_;
  Overflow overflow_ DEVICE_GUARDED = Overflow::Never;
  bool lives_on_host_ DEVICE_GUARDED = false;
  /// A failure may have left a page unmapped.
  bool needs_repair_ DEVICE_GUARDED = false;
};

}  // namespace millpond::pool
