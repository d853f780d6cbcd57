#pragma once

#include <map>

#include "pool/device/nap_transfer.h"
#include "pool/device/room_ladder.h"

namespace millpond::pool {

using millpond::detail::NapId;

/// The naps of one device; `detail/nap_calls.h` says what the calls promise. They take turns.
/// Thread-safe.
class Naps {
 public:
  /// Without `backup` there are none.
  Naps(DeviceMutex& mutex, Budget& budget, Pages& pages, Heaps& heaps, RoomLadder& ladder,
       HostBackup* backup)
      : mutex_(mutex),
        budget_(budget),
        pages_(pages),
        heaps_(heaps),
        ladder_(ladder),
        transfer_(backup) {}

  Result<millpond::detail::Nap> begin(std::span<const millpond::detail::NapBlock> blocks) noexcept
      DEVICE_UNLOCKED;
  Error exchange(NapId leaving, NapId returning) noexcept DEVICE_UNLOCKED;

  /// Ends those whose blocks have all been freed, unless one is at work. A trim of the heaps
  /// follows. May throw std::bad_alloc.
  void discard_abandoned() DEVICE_LOCKED;
  /// Gives back the host memory that no nap has.
  void release_host_memory(DeviceLock& lock) DEVICE_LOCKED { transfer_.release_spares(lock); }

 private:
  class Nap final : public Lifetime {
   public:
    using Lifetime::end;
    std::vector<std::pair<Heap*, NapPart>> parts;
    NapContents contents;
  };
  using ById = std::map<NapId, std::shared_ptr<Nap>>;

  Error add_part(Heap& heap, std::span<const millpond::detail::NapBlock> blocks,
                 const std::shared_ptr<Nap>& nap, DeviceLock& lock) DEVICE_LOCKED;
  /// Gives the next.
  ById::iterator forget(ById::iterator entry) DEVICE_LOCKED;
  void end(NapId id) DEVICE_LOCKED;
  /// Null for none.
  NapContents* contents_of(NapId id) DEVICE_LOCKED;
  /// What the device must have free for the exchange.
  size_t missing_bytes(NapId leaving, NapId returning) DEVICE_LOCKED;

  DeviceMutex& mutex_;
  Budget& budget_;
  Pages& pages_;
  Heaps& heaps_;
  RoomLadder& ladder_;
  Turns turns_;
  NapTransfer transfer_;
  ById naps_ DEVICE_GUARDED;
  NapId last_id_ DEVICE_GUARDED = 0;
};

}  // namespace millpond::pool
