#pragma once

// The allocator for NVIDIA's nv-embedding-cache (NVE). Needs C++17 or later.

#if !__has_include(<allocator.hpp>)
#error "<millpond/adapters/nve.h> needs NVE's include folder on the include path"
#endif

#include <cuda_runtime_api.h>
#include <millpond/detail/adapter_calls.h>

#include <allocator.hpp>
#include <cstddef>

namespace millpond {

/// An `nve::Allocator` on the built-in pools, whatever is registered. It holds no state, so its
/// blocks outlive it and any instance may free them.
///
/// Each call has the ownership, blocking, stream order and capture rules of the `DeviceAllocator`
/// call named beside it, and is thread-safe. A negative `device_id` is the current device when
/// allocating, and the block's own when freeing. A failure is the code that the CUDA runtime would
/// give, with the cause in `last_error_message`; a failed allocation leaves `*ptr` null.
class MILLPOND_DETAIL_STREAM_ABI NveAllocator final : public nve::Allocator {
 public:
  /// `allocate`.
  cudaError_t device_allocate(void** ptr, size_t size, int device_id = -1) noexcept override {
    const int index = to_index(device_id);
    return deliver(ptr, index, [=] { return detail::allocate(size, index, kAlignment); });
  }

  /// `deallocate`: work on any stream may still be using the block.
  cudaError_t device_free(void* ptr, int device_id = -1) noexcept override {
    const int index = to_index(device_id);
    return to_status(detail::deallocate(ptr, index), index);
  }

  /// `allocate_async`.
  cudaError_t device_allocate_async(void** ptr, size_t size, cudaStream_t stream,
                                    int device_id = -1) noexcept override {
    const int index = to_index(device_id);
    return deliver(ptr, index,
                   [=] { return detail::allocate_async(size, index, stream, kAlignment); });
  }

  /// `deallocate_async`.
  cudaError_t device_free_async(void* ptr, cudaStream_t stream,
                                int device_id = -1) noexcept override {
    const int index = to_index(device_id);
    return to_status(detail::deallocate_async(ptr, index, stream), index);
  }

  /// `allocate_host`: pinned, or CPU memory where there is no GPU, as NVE's host layers expect.
  cudaError_t host_allocate(void** ptr, size_t size) noexcept override {
    return deliver(ptr, -1, [=] {
      return detail::allocate_pinned(size, kAlignment, detail::WithoutGpu::UseCpu);
    });
  }

  /// `deallocate_host`: copies and kernels may still be using the block.
  cudaError_t host_free(void* ptr) noexcept override {
    return to_status(detail::deallocate_pinned(ptr), -1);
  }

 private:
  static constexpr size_t kAlignment = detail::kDefaultAlignment;

  static int to_index(int device_id) { return device_id < 0 ? -1 : device_id; }

  static cudaError_t to_status(Error error, int index) {
    return error == Error::Ok ? cudaSuccess
                              : static_cast<cudaError_t>(detail::to_cuda_error(error, index));
  }

  template <typename Allocate>
  static cudaError_t deliver(void** ptr, int index, Allocate allocate) {
    if (ptr == nullptr) {
      return cudaErrorInvalidValue;
    }
    const Result<void*> block = allocate();
    *ptr = *block;
    return to_status(block.error(), index);
  }
};

}  // namespace millpond
