#pragma once

#include <atomic>
#include <cstdint>

#include "pool/device_lock.h"

namespace millpond::pool {

/// The work on a heap's memory that threads are doing with the device's mutex free. That memory is
/// in no cache meanwhile, and yet counts, so a request that finds no room waits for the work to
/// end.
class Asides {
 public:
  /// Runs `body`, which returns an Error or a Result and may throw std::bad_alloc.
  template <typename Body>
  auto run(DeviceLock& lock, Body body) DEVICE_LOCKED {
    Entry entry{++begun_, newest_};
    newest_ = &entry;
    auto result = lock.without([&] { return catch_host_exhaustion(body); });
    remove(entry);
    return result;
  }

  [[nodiscard]] bool any() const DEVICE_LOCKED { return newest_ != nullptr; }

  /// Blocks until those now under way have ended; false if there were none.
  bool wait(DeviceLock& lock) DEVICE_LOCKED;

 private:
  struct Entry {
    uint64_t number;
    Entry* older;
  };

  void remove(const Entry& entry) DEVICE_LOCKED;
  [[nodiscard]] bool any_up_to(uint64_t number) const DEVICE_LOCKED;

  Entry* newest_ DEVICE_GUARDED = nullptr;
  uint64_t begun_ DEVICE_GUARDED = 0;
  /// Written under the mutex.
  std::atomic<uint32_t> ended_{0};
};

}  // namespace millpond::pool
