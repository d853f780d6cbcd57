#pragma once

#include "backend/backend.h"

namespace millpond::backends {

/// Null if this build has none for the type, or it is no type.
backend::Backend* find_backend(DeviceType type) noexcept;

/// The failure that says which.
[[gnu::cold]] Error no_backend(DeviceType type) noexcept;

/// `call` takes the back end, and returns an Error or a Result.
template <typename Call>
auto with_backend(DeviceType type, Call call) -> decltype(call(*find_backend(type))) {
  backend::Backend* found = find_backend(type);
  if (found == nullptr) {
    return no_backend(type);
  }
  return call(*found);
}

/// Whether the type's memory is that of a parent process. Its frees must then pass quietly, as the
/// child's static destructors make them.
bool is_forked(DeviceType type) noexcept;

}  // namespace millpond::backends
