#pragma once

// The allocator for Thrust's vectors and temporary storage. Needs C++17 or later, and exceptions.

#if !__has_include(<thrust/device_ptr.h>)
#error "<millpond/adapters/thrust.h> needs CCCL on the include path: include/cccl in CUDA 13"
#endif

#include <cuda_runtime_api.h>
#include <millpond/detail/adapter_calls.h>
#include <millpond/detail/bad_alloc.h>
#include <thrust/device_ptr.h>
#include <thrust/device_reference.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

namespace millpond {

/// Memory from the built-in pool of the current CUDA device, whatever is registered. A copyable
/// handle whose calls are thread-safe. A failed allocation throws a `std::bad_alloc` that names the
/// cause, and a failed free goes to the log handler.
template <typename T = char>
class ThrustAllocator {
 public:
  using value_type = T;
  using pointer = thrust::device_ptr<T>;
  using const_pointer = thrust::device_ptr<const T>;
  using reference = thrust::device_reference<T>;
  using const_reference = thrust::device_reference<const T>;
  using size_type = size_t;
  using difference_type = ptrdiff_t;
  // A block must stay with the stream that orders its free.
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  /// Has the ownership, blocking and capture rules of `DeviceAllocator::allocate` and `deallocate`.
  /// Like Thrust's own allocator it is safe whichever streams use the memory, so it suits vectors.
  ThrustAllocator() = default;

  /// Has those of `allocate_async` and `deallocate_async`. Borrows `stream` until the last free.
  /// Every use of the memory must be ordered on it: give the execution policy the same stream.
  explicit ThrustAllocator(Stream stream) noexcept : stream_(stream.handle()) {}

  template <typename U>
  // NOLINTNEXTLINE(google-explicit-constructor): containers rebind their allocators.
  __host__ __device__ ThrustAllocator(const ThrustAllocator<U>& other) noexcept
      : stream_(other.stream_) {}

  [[nodiscard]] pointer allocate(size_t count) const {
    if (count > SIZE_MAX / sizeof(T)) {
      throw std::bad_array_new_length();
    }
    const size_t nbytes = count * sizeof(T);
    constexpr size_t kAlignment =
        alignof(T) > detail::kDefaultAlignment ? alignof(T) : detail::kDefaultAlignment;
    return pointer(static_cast<T*>(detail::block_or_throw(
        stream_ != nullptr ? detail::allocate_async(nbytes, -1, stream_, kAlignment)
                           : detail::allocate(nbytes, -1, kAlignment))));
  }

  void deallocate(pointer block, size_t /*count*/) const noexcept {
    (void)(stream_ != nullptr ? detail::deallocate_async(block.get(), -1, stream_)
                              : detail::deallocate(block.get(), -1));
  }

  /// Equal when made with the same stream, or both with none.
  template <typename U>
  __host__ __device__ bool operator==(const ThrustAllocator<U>& other) const noexcept {
    return stream_ == other.stream_;
  }
  template <typename U>
  __host__ __device__ bool operator!=(const ThrustAllocator<U>& other) const noexcept {
    return stream_ != other.stream_;
  }

 private:
  template <typename U>
  friend class ThrustAllocator;

  CUstream_st* stream_ = nullptr;
};

}  // namespace millpond
