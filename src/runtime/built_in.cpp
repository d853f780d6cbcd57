#include "runtime/built_in.h"

namespace millpond {

using backend::Backend;
using backend::Capabilities;
using backends::with_backend;

namespace {

// Null unless the type has the capability.
Backend* backend_with(bool Capabilities::*capability, DeviceType type) {
  Backend* found = backends::find_backend(type);
  return found != nullptr && found->capabilities().*capability ? found : nullptr;
}

}  // namespace

DeviceIndex device_count(DeviceType type) noexcept {
  return *with_backend(type, [](Backend& found) -> Result<DeviceIndex> { return found.count(); });
}

Result<DeviceInfo> device_info(Device device) noexcept {
  return with_backend(device.type(), [&](Backend& found) { return found.info(device.index()); });
}

DeviceAllocator* runtime::built_in_allocator(DeviceType type) noexcept {
  return *with_backend(
      type, [](Backend& found) -> Result<DeviceAllocator*> { return found.allocator(); });
}

Result<Device> runtime::resolve_device(Device device) noexcept {
  const Result<DeviceIndex> index = with_backend(
      device.type(), [&](Backend& found) { return found.resolve_index(device.index()); });
  MILLPOND_TRY(index.error());
  return Device(device.type(), *index);
}

Result<runtime::Uuid> runtime::uuid_of(Device resolved) noexcept {
  return with_backend(resolved.type(),
                      [&](Backend& found) { return found.uuid(resolved.index()); });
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

// In these two, a user's allocator may serve a type that has no device here.

Result<DeviceIndex> runtime::current_index(DeviceType type) noexcept {
  Backend* found = backend_with(&Capabilities::has_current_device, type);
  return found != nullptr && found->count() != 0 ? found->resolve_index(-1) : 0;
}

Error runtime::drain_stream(Device device, Stream stream) noexcept {
  Backend* found = backend_with(&Capabilities::has_streams, device.type());
  return found != nullptr && found->count() != 0
             ? found->drain_stream(device.index(), stream.handle())
             : Error::Ok;
}

Error runtime::trim_pinned(DeviceType type) noexcept {
  Backend* found = backend_with(&Capabilities::has_pinned_memory, type);
  return found != nullptr ? found->trim_pinned() : Error::Ok;
}

Result<PoolStats> pinned_stats() noexcept {
  const Result<pool::DevicePool*> pool = backends::pinned_pool(DeviceType::CUDA);
  MILLPOND_TRY(pool.error());
  return (*pool)->stats();
}

Error set_pinned_cache_limit(size_t limit_bytes) noexcept {
  return backends::limit_pinned_cache(DeviceType::CUDA, limit_bytes);
}

}  // namespace millpond
