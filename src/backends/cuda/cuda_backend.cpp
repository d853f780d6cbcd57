#include <driver_types.h>
#include <millpond/cuda.h>

#include <bit>

#include "backend/backend.h"
#include "backends/cuda/contexts.h"
#include "backends/cuda/cuda_device.h"
#include "backends/cuda/memory/pinned.h"

namespace millpond::cuda {
namespace {

class CudaBackend final : public backend::Backend {
 public:
  constexpr CudaBackend()
      : Backend({.has_current_device = true, .has_streams = true, .has_pinned_memory = true},
                &health()) {}

  DeviceIndex count() noexcept override { return cuda_device_count(); }
  Result<DeviceIndex> resolve_index(DeviceIndex index) noexcept override {
    return cuda::resolve_index(index);
  }

  Result<DeviceInfo> info(DeviceIndex index) noexcept override {
    MILLPOND_TRY(open_cuda_driver().error());
    const Result<CudaDevice*> found = cuda_device(index);
    MILLPOND_TRY(found.error());
    CudaDevice& device = **found;
    return DeviceInfo{device.name.data(), device.pages.total_bytes(), device.pages.free_bytes(),
                      device.pool.uses_virtual_memory(), device.pool.fallback_reason()};
  }

  Result<backend::Uuid> uuid(DeviceIndex index) noexcept override {
    MILLPOND_TRY(open_cuda_driver().error());
    CUuuid bytes{};
    MILLPOND_TRY(check(driver().device_get_uuid(&bytes, index), "cuDeviceGetUuid"));
    return std::bit_cast<backend::Uuid>(bytes);
  }

  // A forked child keeps the allocator, whose calls then say what is wrong.
  DeviceAllocator* allocator() noexcept override {
    return open_cuda_driver().error() != Error::NotFound ? &CudaAllocator::instance() : nullptr;
  }

  Result<pool::DevicePool*> start_pool(DeviceIndex index) noexcept override {
    const Result<CudaDevice*> device = cuda_device(index);
    MILLPOND_TRY(device.error());
    return &(*device)->pool;
  }

  Result<pool::DevicePool*> start_pinned_pool() noexcept override { return pinned_pool(); }
  Error trim_pinned() noexcept override { return cuda::trim_pinned(); }

  Error drain_stream(DeviceIndex index, CUstream stream) noexcept override {
    const Result<CudaDevice*> device = cuda_device(index);
    MILLPOND_TRY(device.error());
    return on_stream((*device)->context, stream, [&] {
      MILLPOND_TRY(require_no_capture(stream, "waiting for a stream"));
      return relaxed([&] { return synchronize(stream); });
    });
  }

  std::optional<int> native_error(Error error, DeviceIndex index) noexcept override {
    // The runtime's codes have the driver's numbers.
    const int driver_code = last_driver_error();
    const auto driver_code_or = [&](int code) { return driver_code != 0 ? driver_code : code; };
    switch (error) {
      case Error::Ok:
        return cudaSuccess;
      case Error::MemoryAllocationFailed:
        return cudaErrorMemoryAllocation;
      case Error::InvalidArgument:
        return index >= count() && index >= 0 ? cudaErrorInvalidDevice : cudaErrorInvalidValue;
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
};

constinit CudaBackend the_backend;

}  // namespace

backend::Backend& backend_instance() noexcept { return the_backend; }

}  // namespace millpond::cuda
