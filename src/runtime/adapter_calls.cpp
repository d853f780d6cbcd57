// These go straight to the pools: a second hop through an allocator would cost a tenth of a call.

#include <millpond/detail/adapter_calls.h>
#include <millpond/device_allocator.h>

#include "cpu/cpu_device.h"
#include "runtime/built_in.h"

#if MILLPOND_HAS_CUDA
#include <driver_types.h>

#include "cuda/cuda_device.h"
#include "cuda/pinned.h"
#endif

namespace millpond::detail {
namespace {

static_assert(kDefaultAlignment == DeviceAllocator::kDefaultAlignment);

Error reported(Error error) {
  report(error);
  return error;
}

// The lane that the CPU allocator gives this thread.
pool::StreamHandle thread_lane() {
  return static_cast<pool::StreamHandle>(const_cast<void*>(pool::this_thread()));
}

#if MILLPOND_HAS_CUDA

// In a forked child the memory is the parent's, and its frees must pass quietly.
bool is_forked() { return cuda::health().load(std::memory_order_relaxed) == pool::Health::kForked; }

// Hosts nearly always ask for the current device, and with only one there is nothing to look up.
int settle(int index) {
  const bool only_one =
      index == -1 && cuda::started_device(0) != nullptr && cuda::driver().device_count == 1;
  return only_one ? 0 : index;
}

bool has_gpu() {
  return cuda::started_pinned_pool() != nullptr || cuda::open_driver().error() != Error::NotFound;
}

Result<pool::Pool*> pinned_pool() { return cuda::pinned_pool(); }
Error free_pinned(void* ptr) { return is_forked() ? Error::Ok : reported(cuda::free_pinned(ptr)); }

#else

Error no_cuda() { return runtime::built_in_pool(DeviceType::CUDA).error(); }

bool has_gpu() { return false; }
Result<pool::Pool*> pinned_pool() { return no_cuda(); }
Error free_pinned(void* /*ptr*/) { return reported(no_cuda()); }

#endif

bool is_pinned(HostMemory memory) {
  return memory == HostMemory::Pinned || (memory == HostMemory::PinnedIfGpu && has_gpu());
}

}  // namespace

Result<void*> allocate_host(size_t nbytes, size_t alignment, HostMemory memory) noexcept {
  const bool pinned = is_pinned(memory);
  const Result<pool::Pool*> pool = pinned ? pinned_pool() : cpu::cpu_pool(0);
  MILLPOND_TRY(pool.error());
  return pinned ? (*pool)->allocate(nbytes, alignment)
                : (*pool)->allocate(nbytes, alignment, thread_lane());
}

Error deallocate_host(void* ptr, HostMemory memory) noexcept {
  if (ptr == nullptr) {
    return Error::Ok;
  }
  if (is_pinned(memory)) {
    return free_pinned(ptr);
  }
  const Result<pool::Pool*> pool = cpu::cpu_pool(0);
  return reported(pool.ok() ? (*pool)->deallocate(ptr, thread_lane()) : pool.error());
}

#if MILLPOND_HAS_CUDA

Result<void*> allocate(size_t nbytes, int index, size_t alignment) noexcept {
  const Result<cuda::CudaDevice*> device = cuda::cuda_device(settle(index));
  MILLPOND_TRY(device.error());
  return (*device)->pool.allocate(nbytes, alignment);
}

Result<void*> allocate_async(size_t nbytes, int index, Stream stream, size_t alignment) noexcept {
  const Result<cuda::CudaDevice*> device = cuda::cuda_device(settle(index));
  MILLPOND_TRY(device.error());
  return (*device)->pool.allocate(nbytes, alignment, stream.handle());
}

Error deallocate(void* ptr, int index) noexcept {
  if (ptr == nullptr || is_forked()) {
    return Error::Ok;
  }
  const Result<cuda::CudaDevice*> device = cuda::device_holding(ptr, settle(index));
  return reported(device.ok() ? (*device)->pool.deallocate(ptr) : device.error());
}

Error deallocate_async(void* ptr, int index, Stream stream) noexcept {
  if (ptr == nullptr || is_forked()) {
    return Error::Ok;
  }
  const Result<cuda::CudaDevice*> device = cuda::device_holding(ptr, settle(index));
  return reported(device.ok() ? (*device)->pool.deallocate(ptr, stream.handle()) : device.error());
}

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

Result<void*> allocate(size_t, int, size_t) noexcept { return no_cuda(); }
Result<void*> allocate_async(size_t, int, Stream, size_t) noexcept { return no_cuda(); }
Error deallocate(void* ptr, int) noexcept { return ptr ? reported(no_cuda()) : Error::Ok; }
Error deallocate_async(void* ptr, int index, Stream) noexcept { return deallocate(ptr, index); }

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
