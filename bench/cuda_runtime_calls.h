#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace millpond::bench {

enum class Direction : bool { ToDevice, ToHost };

/// Many copies in one direction, in the form that `cudaMemcpyBatchAsync` takes.
struct CopyList {
  std::vector<void*> destinations;
  std::vector<void*> sources;
  std::vector<size_t> sizes;
  Direction direction = Direction::ToDevice;
};

/// When a batch may read its sources. The driver picks its method by this.
enum class SourceOrder : uint8_t { Stream, DuringCall, Any };

/// The CUDA runtime's calls that copies and pinned memory are measured beside. They live in a
/// module, so that the program itself needs no runtime. A failure throws.
struct CudaRuntimeCalls {
  void (*copy)(void* dst, const void* src, size_t bytes, Direction direction);
  /// Waits for the legacy stream.
  void (*wait)();
  /// A `cudaMemcpyAsync` for each, and one wait.
  void (*queue_each)(CopyList& copies);
  /// One `cudaMemcpyBatchAsync`, and a wait. Throws if the toolkit is older than that call.
  void (*queue_batch)(CopyList& copies, SourceOrder order);
  /// Zeroes device memory, and waits.
  void (*clear)(void* data, size_t bytes);
  void* (*allocate_host)(size_t bytes);
  void (*free_host)(void* data);
  bool (*is_pinned)(const void* data);
};

/// Starts the runtime. Like context creation, this is never timed.
using PrepareCalls = const CudaRuntimeCalls* (*)();

}  // namespace millpond::bench
