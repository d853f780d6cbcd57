#pragma once

#include <millpond/detail/locks.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <thread>

namespace millpond {

/// Tells the processor that this is a busy wait.
inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A lock for short sections that costs one atomic exchange a round trip. Unlocking wakes nobody,
/// so a waiter spins briefly and then polls between sleeps.
class PlainSpinLock {
 public:
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      wait_and_lock();
    }
  }
  bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait_and_lock() noexcept {
    constexpr unsigned kSpins = 128;
    constexpr unsigned kYields = 16;
    for (unsigned tries = 0; held_.load(std::memory_order_relaxed) || !try_lock(); ++tries) {
      if (tries < kSpins) {
        cpu_relax();
      } else if (tries < kSpins + kYields) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
  }

  std::atomic<bool> held_{false};
};

using detail::Locked;
using detail::LockRank;
using detail::Mutex;
using detail::Unlocked;
using SpinLock = detail::RankedLock<PlainSpinLock>;

/// Waits on a `Mutex` itself, so that the order of locks is still checked when it takes it back.
using Condition = std::condition_variable_any;

}  // namespace millpond
