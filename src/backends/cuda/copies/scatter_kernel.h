#pragma once

#include <array>
#include <cstdint>

#include "backends/cuda/driver.h"

namespace millpond::cuda {

/// The one argument of the kernel that moves many small pieces between the device and pinned
/// memory. It travels with the launch, so it needs no memory of its own. Block `i` moves fragment
/// `i`.
struct ScatterArguments {
  struct Fragment {
    uint64_t device;
    /// From `staging`.
    uint32_t offset;
    uint32_t size;
  };

  uint64_t staging = 0;
  /// 1 to copy from `staging` to the device, 0 for the other way.
  uint32_t to_device = 0;
  uint32_t count = 0;
  std::array<Fragment, 255> fragments;
};
static_assert(sizeof(ScatterArguments) == 4096, "the most that every GPU takes as parameters");

inline constexpr const char* kScatterKernelName = "millpond_scatter";

/// Compiles the kernel for the current context, which takes some milliseconds.
Result<CUfunction> load_scatter_kernel();

Error launch_scatter_kernel(CUfunction kernel, ScatterArguments& arguments, CUstream stream);

}  // namespace millpond::cuda
