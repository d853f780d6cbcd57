#pragma once

// The locks of the library and of its PyTorch allocator. Clang's thread-safety analysis checks what
// each guards. With MILLPOND_CHECK_LOCKS, as in a debug build, a lock that is taken out of order
// aborts the process.

#include <millpond/detail/export.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <thread>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are those of attributes.
#if defined(__clang__)
#define MILLPOND_ANALYSED(attribute) __attribute__((attribute))
#else
#define MILLPOND_ANALYSED(attribute)
#endif
#define MILLPOND_CAPABILITY MILLPOND_ANALYSED(capability("mutex"))
#define MILLPOND_SCOPED_LOCK MILLPOND_ANALYSED(scoped_lockable)
#define MILLPOND_GUARDED_BY(lock) MILLPOND_ANALYSED(guarded_by(lock))
#define MILLPOND_REQUIRES(...) MILLPOND_ANALYSED(requires_capability(__VA_ARGS__))
#define MILLPOND_EXCLUDES(...) MILLPOND_ANALYSED(locks_excluded(__VA_ARGS__))
#define MILLPOND_ACQUIRES(...) MILLPOND_ANALYSED(acquire_capability(__VA_ARGS__))
#define MILLPOND_TRIES(...) MILLPOND_ANALYSED(try_acquire_capability(__VA_ARGS__))
#define MILLPOND_RELEASES(...) MILLPOND_ANALYSED(release_capability(__VA_ARGS__))
#define MILLPOND_ASSERTS(...) MILLPOND_ANALYSED(assert_capability(__VA_ARGS__))
#define MILLPOND_UNANALYSED MILLPOND_ANALYSED(no_thread_safety_analysis)
// NOLINTEND(bugprone-macro-parentheses)

namespace millpond::detail {

/// The order of all locks: a thread may wait only for one that comes after all that it holds. The
/// one exception is that the holder of a pool's mutex may take several of its stream caches.
enum class LockRank : uint8_t {
  /// Python holds it through the resize of a buffer.
  kPythonResize,
  kTorchPinned,
  kTorchWaitingRoom,
  kTorchCaptures,
  kTorchPools,
  kTorchStreams,
  kTorchHistory,
  // The hooks of the driver's calls.
  kHookedContexts,
  kHookedStreams,
  kHookedPools,
  /// Held while memory of one other process is being mapped.
  kImport,
  /// Its fences may start a device.
  kPinnedPool,
  /// Held while something is made at its first use.
  kStart,
  kDevicePool,
  kAnnouncements,
  kFences,
  /// A mutex under which only spin locks are taken.
  kLastMutex,

  // Spin locks. No driver call is made under one.
  kStreamCache,
  /// The C interface sets the log handler under it.
  kLogListener,
  kLastSpinLock,
};

// These keep the calling thread's list of locks. None blocks; all are legal during capture.
MILLPOND_API void note_lock(LockRank rank, bool may_wait) noexcept;
MILLPOND_API void note_unlock(LockRank rank) noexcept;
/// Always false unless locks are checked.
MILLPOND_API bool holds_lock(LockRank rank) noexcept;

#if defined(MILLPOND_CHECK_LOCKS)
inline constexpr bool kChecksLocks = true;
#else
inline constexpr bool kChecksLocks = false;
#endif

template <typename Plain>
class MILLPOND_CAPABILITY RankedLock {
 public:
  constexpr explicit RankedLock(LockRank rank) : rank_(rank) {}

  void lock() noexcept MILLPOND_ACQUIRES() MILLPOND_UNANALYSED {
    if constexpr (kChecksLocks) {
      note_lock(rank_, true);
    }
    plain_.lock();
  }
  bool try_lock() noexcept MILLPOND_TRIES(true) MILLPOND_UNANALYSED {
    const bool taken = plain_.try_lock();
    if (kChecksLocks && taken) {
      note_lock(rank_, false);
    }
    return taken;
  }
  void unlock() noexcept MILLPOND_RELEASES() MILLPOND_UNANALYSED {
    if constexpr (kChecksLocks) {
      note_unlock(rank_);
    }
    plain_.unlock();
  }

  // The handlers of a fork run in an order that is not ours to choose.
  void lock_for_fork() noexcept MILLPOND_UNANALYSED { plain_.lock(); }
  void unlock_after_fork() noexcept MILLPOND_UNANALYSED { plain_.unlock(); }

 private:
  Plain plain_;
  LockRank rank_;
};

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

using Mutex = RankedLock<std::mutex>;
using SpinLock = RankedLock<PlainSpinLock>;

/// Holds a lock for its scope.
template <typename Lock>
class MILLPOND_SCOPED_LOCK Locked {
 public:
  explicit Locked(Lock& lock) MILLPOND_ACQUIRES(lock) : lock_(lock) { lock_.lock(); }
  ~Locked() MILLPOND_RELEASES() { lock_.unlock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  Lock& lock_;
};

/// Lets go of a lock for its scope.
template <typename Lock>
class MILLPOND_SCOPED_LOCK Unlocked {
 public:
  explicit Unlocked(Lock& lock) MILLPOND_RELEASES(lock) : lock_(lock) { lock_.unlock(); }
  ~Unlocked() MILLPOND_RELEASES() { lock_.lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  Lock& lock_;
};

}  // namespace millpond::detail
