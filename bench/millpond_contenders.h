#pragma once

#include <millpond/error.h>
#include <millpond/result.h>

#include <stdexcept>
#include <utility>

#include "contender.h"

namespace millpond::bench {

/// Through `BoundStream`.
std::unique_ptr<Contender> start_bound(const Setting& setting);
/// Through `allocate_async`, with raw stream handles.
std::unique_ptr<Contender> start_raw(const Setting& setting);
/// Through `DeviceMemoryBuffer`. Holds one block at a time.
std::unique_ptr<Contender> start_buffer(const Setting& setting);

inline void check(Error error) {
  if (error != Error::Ok) [[unlikely]] {
    throw std::runtime_error(last_error_message());
  }
}

template <typename T>
T value_of(Result<T> result) {
  check(result.error());
  return *std::move(result);
}

}  // namespace millpond::bench
