#pragma once

#include <type_traits>

#include "core/failure.h"
#include "core/locks.h"
#include "pool/units.h"

namespace millpond::pool {

/// The analysis cannot tell that the many references to one pool's mutex are one lock. So this
/// stands for the mutex of whichever pool the code belongs to; no code works on two at once.
class MILLPOND_CAPABILITY AnyDeviceMutex {};
inline constexpr AnyDeviceMutex device_mutex;

#define DEVICE_GUARDED MILLPOND_GUARDED_BY(::millpond::pool::device_mutex)
#define DEVICE_LOCKED MILLPOND_REQUIRES(::millpond::pool::device_mutex)
#define DEVICE_UNLOCKED MILLPOND_EXCLUDES(::millpond::pool::device_mutex)

/// The device's mutex, held. Only a function that is given this object can let go of the mutex, so
/// after any other call all that the mutex guards is as the caller left it.
class MILLPOND_SCOPED_LOCK DeviceLock {
 public:
  explicit DeviceLock(Mutex& mutex) MILLPOND_ACQUIRES(device_mutex) MILLPOND_UNANALYSED
      : mutex_(mutex) {
    mutex_.lock();
  }
  ~DeviceLock() MILLPOND_RELEASES() MILLPOND_UNANALYSED { mutex_.unlock(); }
  DeviceLock(const DeviceLock&) = delete;
  DeviceLock& operator=(const DeviceLock&) = delete;

  /// Runs `body` with the mutex free. The analysis takes a lambda to hold no lock, so it checks
  /// that too.
  template <typename Body>
  auto without(Body body) DEVICE_LOCKED MILLPOND_UNANALYSED {
    const Unlocked unlocked(mutex_);
    return body();
  }

 private:
  Mutex& mutex_;
};

/// The one mutex of a device's pool and all its heaps. No hit takes it.
class DeviceMutex {
 public:
  DeviceMutex(LockRank rank, Fences& fences) : mutex_(rank), fences_(fences) {}

  /// Runs `body(lock)`, which returns an Error or a Result and may throw std::bad_alloc. Fails at
  /// once in a child that was forked with the device in use, where the mutex may be held for good.
  template <typename Body>
  std::invoke_result_t<Body&, DeviceLock&> run(Body body) noexcept DEVICE_UNLOCKED {
    if (fences_.health().load(std::memory_order_relaxed) == Health::kForked) {
      return fences_.halt_reason();
    }
    return catch_host_exhaustion([&] {
      DeviceLock lock(mutex_);
      return body(lock);
    });
  }

  void lock_for_fork() MILLPOND_ACQUIRES(device_mutex) MILLPOND_UNANALYSED {
    mutex_.lock_for_fork();
  }
  void unlock_after_fork() MILLPOND_RELEASES(device_mutex) MILLPOND_UNANALYSED {
    mutex_.unlock_after_fork();
  }

 private:
  alignas(64) Mutex mutex_;
  Fences& fences_;
};

}  // namespace millpond::pool
