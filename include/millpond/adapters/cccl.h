#pragma once

// The memory resource for CCCL and RMM. Needs C++17 or later, and exceptions.

#if !__has_include(<cuda/memory_resource>)
#error "<millpond/adapters/cccl.h> needs CCCL on the include path: include/cccl in CUDA 13"
#endif

#include <millpond/detail/adapter_calls.h>
#include <millpond/detail/bad_alloc.h>

#include <cstddef>
#include <cuda/memory_resource>
#include <cuda/std/version>

#if __has_include(<cuda/stream>)
#include <cuda/stream>
#else
#include <cuda/stream_ref>
#endif

namespace millpond {

/// A `cuda::mr` resource on the built-in pool of a CUDA device, whatever is registered. It is a
/// copyable handle, and its blocks outlive it.
///
/// Each call has the ownership, blocking, stream order and capture rules of the `DeviceAllocator`
/// call named beside it, and is thread-safe. Running out of memory throws `OutOfMemory`, made from
/// the message, and any other failed allocation a `std::bad_alloc` that names the cause. A failed
/// free goes to the log handler.
template <typename OutOfMemory>
class MILLPOND_DETAIL_STREAM_ABI BasicCcclResource {
 public:
  /// For the device that is current at each call.
  BasicCcclResource() = default;

  /// For one device, or the current one if -1. The first allocation checks that it exists.
  explicit BasicCcclResource(int index) noexcept : index_(index) {}

  /// `allocate_async`.
  [[nodiscard]] void* allocate(::cuda::stream_ref stream, size_t nbytes,
                               size_t alignment = detail::kDefaultAlignment) const {
    return detail::block_or_throw<OutOfMemory>(
        detail::allocate_async(nbytes, index_, stream.get(), alignment));
  }

  /// `deallocate_async`.
  void deallocate(::cuda::stream_ref stream, void* ptr, size_t /*nbytes*/,
                  size_t /*alignment*/ = 0) const noexcept {
    (void)detail::deallocate_async(ptr, index_, stream.get());
  }

  /// `allocate`.
  [[nodiscard]] void* allocate_sync(size_t nbytes,
                                    size_t alignment = detail::kDefaultAlignment) const {
    return detail::block_or_throw<OutOfMemory>(detail::allocate(nbytes, index_, alignment));
  }

  /// `deallocate`.
  void deallocate_sync(void* ptr, size_t /*nbytes*/, size_t /*alignment*/ = 0) const noexcept {
    (void)detail::deallocate(ptr, index_);
  }

  // The same four, as CCCL 3.0 and earlier spell them.
  [[nodiscard]] void* allocate_async(size_t nbytes, size_t alignment,
                                     ::cuda::stream_ref stream) const {
    return allocate(stream, nbytes, alignment);
  }
  void deallocate_async(void* ptr, size_t nbytes, size_t /*alignment*/,
                        ::cuda::stream_ref stream) const noexcept {
    deallocate(stream, ptr, nbytes);
  }
  [[nodiscard]] void* allocate(size_t nbytes, size_t alignment = detail::kDefaultAlignment) const {
    return allocate_sync(nbytes, alignment);
  }
  void deallocate(void* ptr, size_t nbytes, size_t /*alignment*/ = 0) const noexcept {
    deallocate_sync(ptr, nbytes);
  }

  /// Equal when made with the same index.
  bool operator==(const BasicCcclResource& other) const noexcept { return index_ == other.index_; }
  bool operator!=(const BasicCcclResource& other) const noexcept { return index_ != other.index_; }

 private:
  int index_ = -1;
};

/// The resource whose every exception is a `std::bad_alloc`.
using CcclResource = BasicCcclResource<detail::BadAlloc>;

// CCCL 3.0 and earlier have no properties without the macro.
#if CCCL_VERSION >= 3001000 || defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
template <typename OutOfMemory>
constexpr void get_property(const BasicCcclResource<OutOfMemory>& /*resource*/,
                            ::cuda::mr::device_accessible /*property*/) noexcept {}
#endif

}  // namespace millpond
