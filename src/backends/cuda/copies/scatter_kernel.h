#pragma once

#include "backend/transfers.h"
#include "backends/cuda/driver.h"

namespace millpond::cuda {

/// The one argument of the kernel that moves many small pieces between the device and pinned
/// memory. It travels with the launch, so it needs no memory of its own. Block `i` moves fragment
/// `i`.
using ScatterArguments = backend::Scatter;
static_assert(sizeof(ScatterArguments) == 4096, "the most that every GPU takes as parameters");

inline constexpr const char* kScatterKernelName = "millpond_scatter";

/// Compiles the kernel for the current context, which takes some milliseconds.
Result<CUfunction> load_scatter_kernel();

Error launch_scatter_kernel(CUfunction kernel, const ScatterArguments& arguments, CUstream stream);

}  // namespace millpond::cuda
