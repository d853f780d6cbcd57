#pragma once

#include <millpond/error.h>

#include <optional>
#include <type_traits>
#include <utility>

namespace millpond {

/// A value, or the error that took its place. Owns the value and uses no heap.
///
/// The value of a failed result is `T{}`: a null pointer, an empty buffer. If `T` has no default
/// constructor, reading it is undefined.
template <typename T>
class [[nodiscard]] Result final {
 public:
  using value_type = T;

  // NOLINTBEGIN(google-explicit-constructor): `return value;` and `return error;` must both work.
  /// `Error::Ok` brings no value, so it becomes `Error::Internal`.
  Result(Error error) : error_(error == Error::Ok ? Error::Internal : error) {}
  Result(const T& value) : storage_(value) {}
  Result(T&& value) : storage_(std::move(value)) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] bool ok() const { return error_ == Error::Ok; }
  Error error() const { return error_; }

  [[nodiscard]] T& get() { return value_of(storage_); }
  [[nodiscard]] const T& get() const { return value_of(storage_); }

  T& operator*() & { return get(); }
  const T& operator*() const& { return get(); }
  T&& operator*() && { return std::move(get()); }
  T* operator->() { return &get(); }
  const T* operator->() const { return &get(); }

 private:
  // Holding T directly lets a Result<void*> travel in two registers.
  static constexpr bool kDirect = std::is_default_constructible_v<T>;

  template <typename Storage>
  static auto& value_of(Storage& storage) {
    if constexpr (kDirect) {
      return storage;
    } else {
      return *storage;
    }
  }

  std::conditional_t<kDirect, T, std::optional<T>> storage_{};
  Error error_ = Error::Ok;
};

}  // namespace millpond
