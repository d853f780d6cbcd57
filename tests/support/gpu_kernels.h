#pragma once

#include <cstddef>
#include <cstdint>

struct CUstream_st;

// Each function returns the CUDA runtime's error code.
namespace millpond::test::gpu_kernels {

/// Pinned memory through which the host and running kernels talk.
struct Signals {
  static constexpr size_t kGates = 64;

  uint32_t wrong_bytes;
  uint32_t gate_timed_out;
  /// Gate `n` is open once `opened[n % kGates]` is at least `n`.
  uint64_t opened[kGates];  // NOLINT(modernize-avoid-c-arrays): kernels cannot call std::array.
};

/// Makes the signals and loads every kernel: loading one later would wait for a closed gate.
int start(volatile Signals** signals);

int fill(CUstream_st* stream, void* start, size_t bytes, uint8_t value);
int check(CUstream_st* stream, const void* start, size_t bytes, uint8_t value);
int delay(CUstream_st* stream, uint64_t nanoseconds);
/// Gives up by itself after two seconds.
int wait_at_gate(CUstream_st* stream, uint64_t gate);

}  // namespace millpond::test::gpu_kernels
