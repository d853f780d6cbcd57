#pragma once

#include "pool/device/room_ladder.h"
#include "pool/device/tracer.h"

namespace millpond::pool {

/// Opens, resizes and closes the regions of a device's growable and shared buffers, within its
/// limit. Thread-safe; one region has one caller at a time.
class Buffers {
 public:
  struct Handle {
    Heap* heap = nullptr;
    Region* region = nullptr;
    const Tag* tag = nullptr;

    [[nodiscard]] void* data() const { return to_pointer(region->range.start); }
  };

  Buffers(DeviceMutex& mutex, Fences& fences, Heaps& heaps, RoomLadder& ladder,
          const Tracer& tracer)
      : mutex_(mutex), fences_(fences), heaps_(heaps), ladder_(ladder), tracer_(tracer) {}

  /// A `tagged` region belongs to the calling thread's tag, if it has one.
  Result<Handle> open(size_t capacity, bool tagged) noexcept DEVICE_UNLOCKED;
  Error resize(const Handle& handle, size_t size) noexcept DEVICE_UNLOCKED;
  Error share(const Handle& handle, size_t size, int& descriptor,
              bool writable) noexcept DEVICE_UNLOCKED;
  Error close(const Handle& handle) noexcept DEVICE_UNLOCKED;

 private:
  /// The bytes that are missing; if none are, it has set the size.
  Result<size_t> resize_without_growth(const Handle& handle, size_t size,
                                       DeviceLock& lock) DEVICE_LOCKED;
  Error grow_by(const Handle& handle, size_t bytes,
                const std::function<Error()>& grow) DEVICE_UNLOCKED;
  void record(const Handle& handle, size_t size) const;

  DeviceMutex& mutex_;
  Fences& fences_;
  Heaps& heaps_;
  RoomLadder& ladder_;
  const Tracer& tracer_;
};

}  // namespace millpond::pool
