#pragma once

#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAStream.h>
#include <millpond/detail/arena_calls.h>
#include <millpond/detail/framework_calls.h>
#include <millpond/detail/locks.h>
#include <millpond/detail/usage_calls.h>
#include <millpond/millpond.h>
#include <torch/headeronly/version.h>

#include <cstddef>
#include <vector>

#define MILLPOND_TORCH_SINCE(minor) (TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= (minor))

namespace millpond::torch {

using detail::Locked;
using detail::LockRank;
using detail::Mutex;
using detail::Unlocked;

/// PyTorch's own, which its kernels and statistics assume.
inline constexpr size_t kAlignment = 512;
inline constexpr size_t kMaxSmallBlock = size_t{1} << 20;

/// In a child forked after CUDA began, the memory is the parent's and any lock may be held for
/// good.
inline bool is_forked = false;

/// A call stack, or null.
using Context = std::shared_ptr<c10::GatheredContext>;

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

inline Device cuda_device(c10::DeviceIndex index) { return {DeviceType::CUDA, index}; }

/// Whether the stream is one of PyTorch's own, which are never destroyed. The id of any other is
/// its handle.
inline bool lasts_for_ever(c10::cuda::CUDAStream stream) {
  return stream.id() == 0 || stream.id() != reinterpret_cast<c10::StreamId>(stream.stream());
}

/// An external stream is known to be alive only while it is current.
inline bool is_known_to_be_alive(c10::cuda::CUDAStream stream) {
  return lasts_for_ever(stream) || stream == c10::cuda::getCurrentCUDAStream(stream.device_index());
}

/// Throws the thread's last failure as PyTorch's error, unless there is none.
inline void check(Error error) { TORCH_CHECK(error == Error::Ok, last_error_message()); }

template <typename Value>
Value checked(Result<Value> result) {
  check(result.error());
  return std::move(*result);
}

struct PrivatePool;

/// What the free of a tensor's memory needs to know.
struct Block {
  void* data = nullptr;
  size_t requested = 0;
  /// The stream that it was allocated on.
  c10::cuda::CUDAStream stream;
  /// The pool's name for that stream, which no later stream with its handle has.
  detail::FrameworkStream origin;
  /// `Captures::era` if the stream was in one of PyTorch's captures; otherwise 0.
  uint64_t era = 0;
  PrivatePool* pool = nullptr;
  /// That pool's name for the stream.
  detail::ArenaStream pool_stream;
  /// From `record_stream`.
  std::vector<c10::cuda::CUDAStream> other_streams;
  /// Of its allocation; once it has been dropped, of that if history asks for it.
  Context context;

  [[nodiscard]] size_t size() const { return round_up(requested, kAlignment); }
  [[nodiscard]] detail::Stretch addresses() const {
    return {reinterpret_cast<uintptr_t>(data), reinterpret_cast<uintptr_t>(data) + size()};
  }
  [[nodiscard]] bool is_small() const { return requested <= kMaxSmallBlock; }
  [[nodiscard]] c10::DeviceIndex device() const { return stream.device_index(); }
};

}  // namespace millpond::torch
