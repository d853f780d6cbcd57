#pragma once

#include <c10/cuda/CUDAStream.h>
#include <millpond/millpond.h>

#include <cstddef>
#include <vector>

namespace millpond::torch {

/// PyTorch's own, which its kernels and statistics assume.
inline constexpr size_t kAlignment = 512;
inline constexpr size_t kMaxSmallBlock = size_t{1} << 20;

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

inline Device cuda_device(c10::DeviceIndex index) { return {DeviceType::CUDA, index}; }

/// Whether the stream is one of PyTorch's own, which are never destroyed. The id of any other is
/// its handle.
inline bool lasts_for_ever(c10::cuda::CUDAStream stream) {
  return stream.id() == 0 || stream.id() != reinterpret_cast<c10::StreamId>(stream.stream());
}

struct PrivatePool;

/// What the free of a tensor's memory needs to know.
struct Block {
  void* data = nullptr;
  size_t requested = 0;
  /// The stream that it was allocated on.
  c10::cuda::CUDAStream stream;
  /// For a stream that may be destroyed: CUDA's id, which no later stream has. 0 if unknown.
  unsigned long long stream_id = 0;
  PrivatePool* pool = nullptr;
  /// From `record_stream`.
  std::vector<c10::cuda::CUDAStream> other_streams;

  [[nodiscard]] size_t size() const { return round_up(requested, kAlignment); }
  [[nodiscard]] bool is_small() const { return requested <= kMaxSmallBlock; }
  [[nodiscard]] c10::DeviceIndex device() const { return stream.device_index(); }
};

}  // namespace millpond::torch
