#pragma once

#include <millpond/device.h>
#include <millpond/pool.h>
#include <millpond/result.h>

#include <cstdint>

namespace millpond::pool {

enum class DebugMode : uint8_t {
  kOff,
  /// Each block is its own allocation, with guard bytes, and is poisoned when freed.
  kGuarded,
  /// Each block is its own allocation of its exact size, for an outside checker.
  kExact,
};

struct Options {
  Device device;
  /// The pool is of host memory pinned for the device's type, not of the device's own memory.
  bool pinned = false;
  size_t limit = kNoLimit;
  bool virtual_memory = true;
  DebugMode debug = DebugMode::kOff;
};

/// The options that MILLPOND_LIMIT, MILLPOND_VIRTUAL_MEMORY and MILLPOND_DEBUG give this device.
Result<Options> options_from_environment(Device device);

}  // namespace millpond::pool
