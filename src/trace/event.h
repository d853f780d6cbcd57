#pragma once

#include <cstddef>
#include <cstdint>

namespace millpond::trace {

/// Which pool: a CUDA device's index, or one of these.
using Source = int16_t;
inline constexpr Source kCpu = -1;
inline constexpr Source kPinned = -2;

/// Stands for a stack in the `StackTable`. 0 is none.
using StackId = uint32_t;

struct Event {
  /// Null for a request that was refused.
  const void* address = nullptr;
  /// 0 for a free.
  size_t size = 0;
  /// Null for a call with no stream.
  const void* stream = nullptr;
  /// Null, or a name that lasts for ever.
  const char* tag = nullptr;
  /// In ticks, until `Clock` makes it nanoseconds.
  int64_t time = 0;
  Source source = kCpu;
  StackId stack = 0;
};

}  // namespace millpond::trace
