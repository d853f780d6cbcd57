#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

#include "timed_loops.h"

/// Marks a `Prepare` function, which the program looks up by name.
#define MILLPOND_BENCH_ENTRY extern "C" __attribute__((visibility("default")))

namespace millpond::bench {

inline void check(cudaError_t error) {
  if (error != cudaSuccess) [[unlikely]] {
    throw std::runtime_error(cudaGetErrorString(error));
  }
}

/// The runtime initialises itself on its first call.
inline void start_runtime() { check(cudaFree(nullptr)); }

}  // namespace millpond::bench
