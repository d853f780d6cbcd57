#pragma once

#include <atomic>

#include "pool/device_lock.h"

namespace millpond::pool {

/// Keeps apart long jobs that let go of the device's mutex as they go.
class Turns {
 public:
  /// Waits for any other, and keeps out the next for its scope.
  class Turn {
   public:
    Turn(Turns& turns, DeviceLock& lock) DEVICE_LOCKED : is_taken_(turns.is_taken_) {
      while (is_taken_.exchange(true)) {
        lock.without([&] { is_taken_.wait(true); });
      }
    }
    ~Turn() {
      is_taken_.store(false);
      is_taken_.notify_all();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    std::atomic<bool>& is_taken_;
  };

  [[nodiscard]] bool is_taken() const { return is_taken_.load(); }

  /// Blocks until the present one has ended; false if there was none.
  bool wait(DeviceLock& lock) DEVICE_LOCKED {
    const bool was_taken = is_taken();
    if (was_taken) {
      lock.without([&] { is_taken_.wait(true); });
    }
    return was_taken;
  }

 private:
  /// Written under the mutex.
  std::atomic<bool> is_taken_{false};
};

}  // namespace millpond::pool
