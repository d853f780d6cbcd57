// These go straight to the pools: a second hop through an allocator would cost a tenth of a call.

#include <millpond/detail/adapter_calls.h>
#include <millpond/device_allocator.h>

#include "backends/pools.h"

namespace millpond::detail {
namespace {

using backends::pool_of;
using backends::thread_as_stream;

static_assert(kDefaultAlignment == DeviceAllocator::kDefaultAlignment);

Error reported(Error error) {
  report(error);
  return error;
}

bool has_gpu() {
  if (backend::started_pools.find_pinned(DeviceType::CUDA) != nullptr) {
    return true;
  }
  backend::Backend* cuda = backends::find_backend(DeviceType::CUDA);
  return cuda != nullptr && cuda->allocator() != nullptr;
}

}  // namespace

Result<void*> allocate(size_t nbytes, int index, size_t alignment) noexcept {
  const Result<pool::DevicePool*> pool = pool_of({DeviceType::CUDA, index});
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment);
}

Result<void*> allocate_async(size_t nbytes, int index, Stream stream, size_t alignment) noexcept {
  const Result<pool::DevicePool*> pool = pool_of({DeviceType::CUDA, index});
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment, stream.handle());
}

Error deallocate(void* ptr, int index) noexcept {
  return reported(backends::free_on_device({DeviceType::CUDA, index}, ptr));
}

Error deallocate_async(void* ptr, int index, Stream stream) noexcept {
  return reported(backends::free_on_device({DeviceType::CUDA, index}, ptr, stream.handle()));
}

Result<void*> allocate_cpu(size_t nbytes, size_t alignment) noexcept {
  const Result<pool::DevicePool*> pool = pool_of(DeviceType::CPU);
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment, thread_as_stream());
}

Error deallocate_cpu(void* ptr) noexcept {
  const Result<pool::DevicePool*> pool = pool_of(DeviceType::CPU);
  return reported(pool.ok() ? (*pool)->deallocate(ptr, thread_as_stream()) : pool.error());
}

Result<void*> allocate_pinned(size_t nbytes, size_t alignment, WithoutGpu fallback) noexcept {
  if (fallback == WithoutGpu::UseCpu && !has_gpu()) {
    return allocate_cpu(nbytes, alignment);
  }
  const Result<pool::DevicePool*> pool = backends::pinned_pool(DeviceType::CUDA);
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment);
}

Error deallocate_pinned(void* ptr) noexcept {
  if (ptr == nullptr) {
    return Error::Ok;
  }
  return has_gpu() ? reported(backends::free_pinned(DeviceType::CUDA, ptr)) : deallocate_cpu(ptr);
}

int to_cuda_error(Error error, int index) noexcept {
  if (backend::Backend* cuda = backends::find_backend(DeviceType::CUDA)) {
    if (const std::optional<int> code = cuda->native_error(error, index)) {
      return *code;
    }
  }
  // A build without the toolkit has only the numbers.
  constexpr int kInvalidValue = 1;
  constexpr int kMemoryAllocation = 2;
  constexpr int kNoDevice = 100;
  if (error == Error::MemoryAllocationFailed) {
    return kMemoryAllocation;
  }
  return error == Error::NotFound ? kNoDevice : kInvalidValue;
}

}  // namespace millpond::detail
