#pragma once

#include <cstddef>

namespace millpond::bench {

enum class Direction : bool { ToDevice, ToHost };

/// The CUDA runtime's calls that copies and pinned memory are measured beside. They live in a
/// module, so that the program itself needs no runtime. A failure throws.
struct CudaRuntimeCalls {
  void (*copy)(void* dst, const void* src, size_t bytes, Direction direction);
  /// Waits for the legacy stream.
  void (*wait)();
  /// Zeroes device memory, and waits.
  void (*clear)(void* data, size_t bytes);
  void* (*allocate_host)(size_t bytes);
  void (*free_host)(void* data);
  bool (*is_pinned)(const void* data);
};

/// Starts the runtime. Like context creation, this is never timed.
using PrepareCalls = const CudaRuntimeCalls* (*)();

}  // namespace millpond::bench
