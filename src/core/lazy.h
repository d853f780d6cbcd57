#pragma once

#include <millpond/result.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "core/failure.h"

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
      const std::lock_guard guard(mutex_);
      if (peek() == nullptr) {
        Result<std::unique_ptr<T>> made = make();
        MILLPOND_TRY(made.error());
        object_.store(made->release(), std::memory_order_release);
      }
      return peek();
    });
  }

  /// Held while the object is made; for fork.
  std::mutex& mutex() { return mutex_; }

 private:
  std::atomic<T*> object_{nullptr};
  std::mutex mutex_;
};

/// Holds a constant-initialised object whose destructor never runs.
template <typename T>
union Immortal {
  constexpr Immortal() : value() {}
  ~Immortal() {}  // NOLINT(modernize-use-equals-default): the default would destroy `value`.

  T value;
};

}  // namespace millpond
