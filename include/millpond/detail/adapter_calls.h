#pragma once

// How the adapters reach the built-in pools. It compiles as C++17, as their hosts often do.
//
// Each call has the contract of its namesake in `DeviceAllocator`. A free that fails returns the
// failure, besides sending it to the log handler.

#include <millpond/detail/export.h>
#include <millpond/error.h>
#include <millpond/result.h>
#include <millpond/stream.h>

#include <cstddef>
#include <cstdint>

namespace millpond::detail {

inline constexpr size_t kDefaultAlignment = 256;

// Memory of the CUDA device `index`.
MILLPOND_API Result<void*> allocate(size_t nbytes, int index, size_t alignment) noexcept;
MILLPOND_API Result<void*> allocate_async(size_t nbytes, int index, Stream stream,
                                          size_t alignment) noexcept;
MILLPOND_API Error deallocate(void* ptr, int index) noexcept;
MILLPOND_API Error deallocate_async(void* ptr, int index, Stream stream) noexcept;

// `allocate_host` and `deallocate_host`, for each type of device.
enum class WithoutGpu : uint8_t { Fail, UseCpu };
MILLPOND_API Result<void*> allocate_cpu(size_t nbytes, size_t alignment) noexcept;
MILLPOND_API Result<void*> allocate_pinned(size_t nbytes, size_t alignment,
                                           WithoutGpu fallback) noexcept;
MILLPOND_API Error deallocate_cpu(void* ptr) noexcept;
MILLPOND_API Error deallocate_pinned(void* ptr) noexcept;

/// The `cudaError_t` for `error`, with which this thread's last call, on device `index`, failed.
MILLPOND_API int to_cuda_error(Error error, int index) noexcept;

}  // namespace millpond::detail
