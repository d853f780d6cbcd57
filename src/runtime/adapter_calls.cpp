// These go straight to the pools: a second hop through an allocator would cost a tenth of a call.

#include <millpond/detail/adapter_calls.h>
#include <millpond/device_allocator.h>

#include "backends/cpu/cpu_device.h"
#include "runtime/built_in.h"

#if MILLPOND_HAS_CUDA
#include <driver_types.h>

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/memory/pinned.h"
#endif

namespace millpond::detail {
namespace {

static_assert(kDefaultAlignment == DeviceAllocator::kDefaultAlignment);

Error reported(Error error) {
  report(error);
  return error;
}

// Pools are never destroyed, so each is looked up once.
using KnownPool = std::atomic<pool::DevicePool*>;
constinit KnownPool known_cpu_pool{nullptr};

Result<pool::DevicePool*> cpu_pool() {
  if (pool::DevicePool* known = known_cpu_pool.load(std::memory_order_acquire)) [[likely]] {
    return known;
  }
  const Result<pool::DevicePool*> found = cpu::cpu_pool(0);
  known_cpu_pool.store(*found, std::memory_order_release);
  return found;
}

#if MILLPOND_HAS_CUDA

constinit KnownPool known_pinned_pool{nullptr};
// Set only if there is just one device. Hosts nearly always ask for the current one.
constinit KnownPool only_device_pool{nullptr};

// In a forked child the memory is the parent's, and its frees must pass quietly.
bool is_forked() {
  return cuda::health().load(std::memory_order_relaxed) == backend::Health::kForked;
}

pool::DevicePool* known_device_pool(int index) {
  return index == -1 || index == 0 ? only_device_pool.load(std::memory_order_acquire) : nullptr;
}

[[gnu::always_inline]] inline Result<pool::DevicePool*> device_pool(int index) {
  if (pool::DevicePool* known = known_device_pool(index)) [[likely]] {
    return known;
  }
  const Result<cuda::CudaDevice*> device = cuda::cuda_device(index);
  MILLPOND_TRY(device.error());
  if (cuda::driver().device_count == 1) {
    only_device_pool.store(&(*device)->pool, std::memory_order_release);
  }
  return &(*device)->pool;
}

// A pool itself ignores null, and every free in a forked child.
template <typename... Handle>
Error free_on_device(void* ptr, int index, Handle... stream) {
  pool::DevicePool* pool = known_device_pool(index);
  if (pool == nullptr) [[unlikely]] {
    if (ptr == nullptr || is_forked()) {
      return Error::Ok;
    }
    const Result<cuda::CudaDevice*> device = cuda::device_holding(ptr, index);
    MILLPOND_TRY(device.error());
    pool = &(*device)->pool;
  }
  return pool->deallocate(ptr, stream...);
}

bool has_gpu() {
  return known_pinned_pool.load(std::memory_order_relaxed) != nullptr ||
         cuda::open_driver().error() != Error::NotFound;
}

Result<pool::DevicePool*> pinned_pool() {
  if (pool::DevicePool* known = known_pinned_pool.load(std::memory_order_acquire)) [[likely]] {
    return known;
  }
  const Result<pool::DevicePool*> found = cuda::pinned_pool();
  known_pinned_pool.store(*found, std::memory_order_release);
  return found;
}

Error free_pinned(void* ptr) { return is_forked() ? Error::Ok : cuda::free_pinned(ptr); }

#else

Result<pool::DevicePool*> device_pool(int /*index*/) {
  return runtime::built_in_pool(DeviceType::CUDA);
}

template <typename... Handle>
Error free_on_device(void* ptr, int index, Handle... /*stream*/) {
  return ptr == nullptr ? Error::Ok : device_pool(index).error();
}

bool has_gpu() { return false; }
Result<pool::DevicePool*> pinned_pool() { return device_pool(0); }
Error free_pinned(void* ptr) { return free_on_device(ptr, 0); }

#endif

}  // namespace

Result<void*> allocate(size_t nbytes, int index, size_t alignment) noexcept {
  const Result<pool::DevicePool*> pool = device_pool(index);
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment);
}

Result<void*> allocate_async(size_t nbytes, int index, Stream stream, size_t alignment) noexcept {
  const Result<pool::DevicePool*> pool = device_pool(index);
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment, stream.handle());
}

Error deallocate(void* ptr, int index) noexcept { return reported(free_on_device(ptr, index)); }

Error deallocate_async(void* ptr, int index, Stream stream) noexcept {
  return reported(free_on_device(ptr, index, stream.handle()));
}

Result<void*> allocate_cpu(size_t nbytes, size_t alignment) noexcept {
  const Result<pool::DevicePool*> pool = cpu_pool();
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment, cpu::thread_lane());
}

Error deallocate_cpu(void* ptr) noexcept {
  const Result<pool::DevicePool*> pool = cpu_pool();
  return reported(pool.ok() ? (*pool)->deallocate(ptr, cpu::thread_lane()) : pool.error());
}

Result<void*> allocate_pinned(size_t nbytes, size_t alignment, WithoutGpu fallback) noexcept {
  if (fallback == WithoutGpu::UseCpu && !has_gpu()) {
    return allocate_cpu(nbytes, alignment);
  }
  const Result<pool::DevicePool*> pool = pinned_pool();
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment);
}

Error deallocate_pinned(void* ptr) noexcept {
  if (ptr == nullptr) {
    return Error::Ok;
  }
  return has_gpu() ? reported(free_pinned(ptr)) : deallocate_cpu(ptr);
}

#if MILLPOND_HAS_CUDA

int to_cuda_error(Error error, int index) noexcept {
  // The runtime's codes have the driver's numbers.
  const int driver_code = last_driver_error();
  const auto driver_code_or = [&](int code) { return driver_code != 0 ? driver_code : code; };
  switch (error) {
    case Error::Ok:
      return cudaSuccess;
    case Error::MemoryAllocationFailed:
      return cudaErrorMemoryAllocation;
    case Error::InvalidArgument:
      return index >= cuda::cuda_device_count() && index >= 0 ? cudaErrorInvalidDevice
                                                              : cudaErrorInvalidValue;
    case Error::NotFound:
      // The driver says "not found" of a function that it is too old to have.
      return driver_code == CUDA_ERROR_NOT_FOUND ? cudaErrorInsufficientDriver
                                                 : driver_code_or(cudaErrorInsufficientDriver);
    case Error::InvalidState:
      return driver_code_or(is_forked() ? cudaErrorInitializationError
                                        : cudaErrorStreamCaptureInvalidated);
    case Error::NotSupported:
      return cudaErrorNotSupported;
    case Error::Internal:
      break;
  }
  return driver_code_or(cudaErrorUnknown);
}

#else

int to_cuda_error(Error error, int /*index*/) noexcept {
  constexpr int kInvalidValue = 1;
  constexpr int kMemoryAllocation = 2;
  constexpr int kNoDevice = 100;
  if (error == Error::MemoryAllocationFailed) {
    return kMemoryAllocation;
  }
  return error == Error::NotFound ? kNoDevice : kInvalidValue;
}

#endif

}  // namespace millpond::detail
