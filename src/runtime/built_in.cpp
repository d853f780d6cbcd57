#include "runtime/built_in.h"

#include "backends/cpu/cpu_device.h"

#if MILLPOND_HAS_CUDA
#include <millpond/cuda.h>

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/memory/pinned.h"
#endif

namespace millpond {
namespace {

Error no_such_type(DeviceType type) {
  if (type == DeviceType::CUDA) {
    return fail(Error::NotFound, "this build of Millpond was made without the CUDA toolkit");
  }
  return fail(Error::InvalidArgument, "%d is no device type", static_cast<int>(type));
}

}  // namespace

DeviceIndex device_count(DeviceType type) noexcept {
#if MILLPOND_HAS_CUDA
  if (type == DeviceType::CUDA) {
    return cuda::cuda_device_count();
  }
#endif
  if (type == DeviceType::CPU) {
    return 1;
  }
  (void)no_such_type(type);
  return 0;
}

Result<DeviceInfo> device_info(Device device) noexcept {
#if MILLPOND_HAS_CUDA
  if (device.type() == DeviceType::CUDA) {
    return cuda::cuda_info(device.index());
  }
#endif
  return device.is_cpu() ? cpu::cpu_info(device.index()) : no_such_type(device.type());
}

DeviceAllocator* runtime::built_in_allocator(DeviceType type) noexcept {
#if MILLPOND_HAS_CUDA
  // A forked child keeps the allocator, whose calls then say what is wrong.
  if (type == DeviceType::CUDA) {
    return cuda::open_driver().error() != Error::NotFound ? &CudaAllocator::instance() : nullptr;
  }
#endif
  return device_count(type) != 0 ? &cpu::cpu_allocator() : nullptr;
}

Result<pool::DevicePool*> runtime::built_in_pool(Device device) noexcept {
#if MILLPOND_HAS_CUDA
  if (device.type() == DeviceType::CUDA) {
    const Result<cuda::CudaDevice*> found = cuda::cuda_device(device.index());
    MILLPOND_TRY(found.error());
    return &(*found)->pool;
  }
#endif
  return device.is_cpu() ? cpu::cpu_pool(device.index()) : no_such_type(device.type());
}

Result<Device> runtime::resolve_device(Device device) noexcept {
#if MILLPOND_HAS_CUDA
  if (device.type() == DeviceType::CUDA) {
    const Result<DeviceIndex> index = cuda::resolve_index(device.index());
    MILLPOND_TRY(index.error());
    return Device(DeviceType::CUDA, *index);
  }
#endif
  MILLPOND_TRY(built_in_pool(device).error());
  return Device(DeviceType::CPU, 0);
}

Result<runtime::Uuid> runtime::uuid_of([[maybe_unused]] Device resolved) noexcept {
#if MILLPOND_HAS_CUDA
  if (resolved.type() == DeviceType::CUDA) {
    return cuda::cuda_uuid(resolved.index());
  }
#endif
  return Uuid{};
}

Result<Device> runtime::device_with_uuid(DeviceType type, const Uuid& uuid) noexcept {
  const DeviceIndex count = device_count(type);
  for (DeviceIndex index = 0; index < count; ++index) {
    const Result<Uuid> each = uuid_of({type, index});
    MILLPOND_TRY(each.error());
    if (*each == uuid) {
      return Device(type, index);
    }
  }
  return count == 0
             ? last_error()
             : fail(Error::NotFound, "the memory is on a device that this process cannot see");
}

Result<DeviceIndex> runtime::current_index([[maybe_unused]] DeviceType type) noexcept {
#if MILLPOND_HAS_CUDA
  if (type == DeviceType::CUDA && cuda::cuda_device_count() != 0) {
    return cuda::resolve_index(-1);
  }
#endif
  return 0;
}

Error runtime::drain_stream([[maybe_unused]] Device device,
                            [[maybe_unused]] Stream stream) noexcept {
#if MILLPOND_HAS_CUDA
  if (device.type() == DeviceType::CUDA && cuda::cuda_device_count() != 0) {
    return cuda::drain_stream(device.index(), stream.handle());
  }
#endif
  return Error::Ok;
}

#if MILLPOND_HAS_CUDA

Error runtime::trim_pinned(DeviceType type) noexcept {
  return type == DeviceType::CUDA ? cuda::trim_pinned() : Error::Ok;
}

Result<PoolStats> pinned_stats() noexcept {
  const Result<pool::DevicePool*> pool = cuda::pinned_pool();
  MILLPOND_TRY(pool.error());
  return (*pool)->stats();
}

Error set_pinned_cache_limit(size_t limit_bytes) noexcept {
  return cuda::limit_pinned_cache(limit_bytes);
}

#else

Error runtime::trim_pinned(DeviceType /*type*/) noexcept { return Error::Ok; }
Result<PoolStats> pinned_stats() noexcept { return no_such_type(DeviceType::CUDA); }
Error set_pinned_cache_limit(size_t /*limit_bytes*/) noexcept {
  return no_such_type(DeviceType::CUDA);
}

#endif

}  // namespace millpond
