#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

/// Compiles only if the function has this signature, and makes the linker find it.
template <typename Signature>
void pin(Signature* function) {
  [[maybe_unused]] Signature* volatile kept = function;
}

template <typename Signature, typename Class>
void pin(Signature Class::*method) {
  [[maybe_unused]] Signature Class::*volatile kept = method;
}

/// Compiles only if the fields have these types, and is true if they are in this order.
template <typename... Types>
bool has_fields(std::type_identity_t<Types>&... fields) {
  const std::array<const void*, sizeof...(Types)> addresses{&fields...};
  for (size_t field = 1; field < addresses.size(); ++field) {
    if (addresses[field - 1] > addresses[field]) {
      return false;
    }
  }
  return true;
}

template <typename T>
constexpr bool kMoveOnly =
    std::is_nothrow_move_constructible_v<T>&& std::is_nothrow_move_assignable_v<T>&&
        std::is_default_constructible_v<T> &&
    !std::is_copy_constructible_v<T>;
