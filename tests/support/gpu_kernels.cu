#include <cuda_runtime.h>

#include "support/gpu_kernels.h"

namespace millpond::test::gpu_kernels {
namespace {

constexpr unsigned kThreads = 256;
constexpr uint64_t kGatePatienceNs = 2'000'000'000;

Signals* shared_signals = nullptr;

// Few enough that the kernels of several streams run side by side.
unsigned blocks_for(size_t bytes) {
  const size_t wanted = bytes / (16 * kThreads) + 1;
  return wanted < 256 ? static_cast<unsigned>(wanted) : 256;
}

__device__ uint64_t now_ns() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__global__ void fill_kernel(uint8_t* start, size_t bytes, uint8_t value) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < bytes; i += gridDim.x * kThreads) {
    start[i] = value;
  }
}

__global__ void check_kernel(const uint8_t* start, size_t bytes, uint8_t value,
                             volatile Signals* signals) {
  bool wrong = false;
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < bytes; i += gridDim.x * kThreads) {
    wrong |= start[i] != value;
  }
  if (wrong) {
    signals->wrong_bytes = 1;
  }
}

__global__ void delay_kernel(uint64_t nanoseconds) {
  const uint64_t began = now_ns();
  while (now_ns() - began < nanoseconds) {
    __nanosleep(1000);
  }
}

__global__ void gate_kernel(uint64_t gate, volatile Signals* signals) {
  const uint64_t began = now_ns();
  while (signals->opened[gate % Signals::kGates] < gate) {
    if (now_ns() - began > kGatePatienceNs) {
      signals->gate_timed_out = 1;
      return;
    }
    __nanosleep(1000);
  }
}

}  // namespace

int start(volatile Signals** signals) {
  const cudaError_t error = cudaHostAlloc(&shared_signals, sizeof(Signals), cudaHostAllocMapped);
  if (error != cudaSuccess) {
    return error;
  }
  *shared_signals = {};
  *signals = shared_signals;
  for (const int launched : {fill(nullptr, nullptr, 0, 0), check(nullptr, nullptr, 0, 0),
                             delay(nullptr, 0), wait_at_gate(nullptr, 0)}) {
    if (launched != cudaSuccess) {
      return launched;
    }
  }
  return cudaDeviceSynchronize();
}

int fill(CUstream_st* stream, void* start, size_t bytes, uint8_t value) {
  fill_kernel<<<blocks_for(bytes), kThreads, 0, stream>>>(static_cast<uint8_t*>(start), bytes,
                                                          value);
  return cudaGetLastError();
}

int check(CUstream_st* stream, const void* start, size_t bytes, uint8_t value) {
  check_kernel<<<blocks_for(bytes), kThreads, 0, stream>>>(static_cast<const uint8_t*>(start),
                                                           bytes, value, shared_signals);
  return cudaGetLastError();
}

int delay(CUstream_st* stream, uint64_t nanoseconds) {
  delay_kernel<<<1, 1, 0, stream>>>(nanoseconds);
  return cudaGetLastError();
}

int wait_at_gate(CUstream_st* stream, uint64_t gate) {
  gate_kernel<<<1, 1, 0, stream>>>(gate, shared_signals);
  return cudaGetLastError();
}

}  // namespace millpond::test::gpu_kernels
