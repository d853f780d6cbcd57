#pragma once

#include <millpond/span.h>

#include <memory>

#include "pool/heap/shrinker.h"
#include "pool/heap/sleep_state.h"
#include "pool/turns.h"

namespace millpond::pool {

/// Takes the memory from behind all of a heap's pages, and puts it back. The heap's books are on
/// the host, so they need not know. The device's mutex is free during every slow step, so only
/// another sleep or wake of the same heap waits for one. Calls may throw std::bad_alloc.
class Sleeper {
 public:
  /// Without `backup` the heap never sleeps.
  Sleeper(HostBackup* backup, SleepState& state, Turns& turns, const Budget& budget,
          LiveGauge& gauge, PageTable& pages, Regions& regions, StreamCaches& caches,
          const TrackedBlocks& tracked, DeviceWaits& waits, Shrinker& shrinker)
      : backup_(backup),
        copies_(backup != nullptr ? backup->make_queue() : nullptr),
        state_(state),
        turns_(turns),
        budget_(budget),
        gauge_(gauge),
        pages_(pages),
        regions_(regions),
        caches_(caches),
        tracked_(tracked),
        waits_(waits),
        shrinker_(shrinker) {}

  /// A second call takes up one that failed after the heap fell asleep.
  Error sleep(bool keep, DeviceLock& lock) DEVICE_LOCKED;

  /// Drops what was freed during the sleep, and returns the bytes that a wake needs.
  Result<size_t> prepare_wake(DeviceLock& lock) DEVICE_LOCKED;
  /// False if there is no room; the heap is then as it was.
  Result<bool> try_wake(DeviceLock& lock) DEVICE_LOCKED;

  /// Gives back the host memory, unless it holds contents or is being filled.
  void release_host_memory(DeviceLock& lock) DEVICE_LOCKED;

  /// See `detail::find_asleep`.
  std::vector<Span<uint8_t>> find(Range range, DeviceLock& lock) DEVICE_LOCKED;

  /// The heap's own gauge counts its sleeping blocks, so a reset of the peak is made again at the
  /// wake.
  void note_peak_reset() DEVICE_LOCKED { peak_restarts_at_wake_ = state_.is(Phase::kAsleep); }
  [[nodiscard]] bool peak_restarts_at_wake() const DEVICE_LOCKED { return peak_restarts_at_wake_; }

 private:
  using Phase = SleepState::Phase;
  using Turn = Turns::Turn;

  Error fall_asleep(bool keep, DeviceLock& lock) DEVICE_LOCKED;
  void wait_for_trims(DeviceLock& lock) DEVICE_LOCKED;
  void set_awake(bool is_awake) DEVICE_LOCKED;
  void free_host_memory(DeviceLock& lock) DEVICE_LOCKED;

  HostBackup* backup_;
  /// Used by the one thread whose turn it is.
  const std::unique_ptr<CopyQueue> copies_;
  SleepState& state_;
  Turns& turns_;
  const Budget& budget_;
  LiveGauge& gauge_;
  PageTable& pages_;
  Regions& regions_;
  StreamCaches& caches_;
  const TrackedBlocks& tracked_;
  DeviceWaits& waits_;
  Shrinker& shrinker_;
  Range host_ DEVICE_GUARDED;
  bool peak_restarts_at_wake_ DEVICE_GUARDED = false;
};

}  // namespace millpond::pool
