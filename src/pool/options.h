#pragma once

#include <millpond/device.h>
#include <millpond/pool.h>
#include <millpond/result.h>

#include <cstdint>

#include "pool/tag_names.h"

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
  /// Null for a device's main pool.
  TagName tag = nullptr;
  size_t limit = kNoLimit;
  bool virtual_memory = true;
  bool rdma = false;
  DebugMode debug = DebugMode::kOff;
};

/// The options that the environment gives this device. Also starts the trace that it asks for.
Result<Options> options_from_environment(Device device);

}  // namespace millpond::pool
