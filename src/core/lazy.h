#pragma once

#include <millpond/result.h>

#include <atomic>
#include <memory>

#include "core/failure.h"
#include "core/locks.h"

namespace millpond {

/// An object made at first use and never destroyed, since static objects and other threads may use
/// it until the process ends. A failed start is tried again by the next call.
template <typename T>
class Lazy {
 public:
  [[nodiscard]] T* peek() const { return object_.load(std::memory_order_acquire); }

  /// `make` returns a Result<std::unique_ptr<T>>, and may throw std::bad_alloc.
  template <typename Make>
  Result<T*> get(Make make) noexcept {
    if (T* object = peek()) [[likely]] {
      return object;
    }
    return catch_host_exhaustion([&]() -> Result<T*> {
      const Locked locked(mutex_);
      if (peek() == nullptr) {
        Result<std::unique_ptr<T>> made = make();
        MILLPOND_TRY(made.error());
        object_.store(made->release(), std::memory_order_release);
      }
      return peek();
    });
  }

  // Around fork, so that the child finds no object half made.
  void lock_for_fork() { mutex_.lock_for_fork(); }
  void unlock_after_fork() { mutex_.unlock_after_fork(); }

 private:
  std::atomic<T*> object_{nullptr};
  /// Held while the object is made.
  Mutex mutex_{LockRank::kStart};
};

/// Holds a constant-initialised object whose destructor never runs.
template <typename T>
union Immortal {
  constexpr Immortal() : value() {}
  ~Immortal() {}  // NOLINT(modernize-use-equals-default): the default would destroy `value`.

  T value;
};

}  // namespace millpond
