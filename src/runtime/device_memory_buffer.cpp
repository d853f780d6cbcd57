#include <millpond/device_allocator_registry.h>
#include <millpond/device_memory_buffer.h>

#include <bit>

#include "runtime/built_in.h"

namespace millpond {
namespace {

Result<DeviceAllocator*> allocator_for(DeviceType type) {
  if (DeviceAllocator* allocator = get_device_allocator(type)) {
    return allocator;
  }
  return fail_in_driver(Error::NotFound, last_driver_error(),
                        "no allocator is registered for the device type, and %s",
                        last_error_message());
}

}  // namespace

Result<DeviceMemoryBuffer> DeviceMemoryBuffer::make(size_t size, DeviceAllocator& allocator,
                                                    DeviceIndex index, std::optional<Stream> stream,
                                                    size_t alignment) {
  if (!std::has_single_bit(alignment)) {
    return fail(Error::InvalidArgument, "alignment %zu is not a power of two", alignment);
  }
  const DeviceType type = allocator.device_type();
  const Result<DeviceIndex> resolved = index == -1 ? runtime::current_index(type) : index;
  MILLPOND_TRY(resolved.error());
  const Result<void*> data = stream ? allocator.allocate_async(size, *resolved, *stream, alignment)
                                    : allocator.allocate(size, *resolved, alignment);
  MILLPOND_TRY(data.error());
  DeviceMemoryBuffer buffer;
  buffer.held_ = {*data, size, &allocator, {type, *resolved}, stream};
  return buffer;
}

void DeviceMemoryBuffer::release() const noexcept {
  if (held_.data == nullptr) {
    return;
  }
  if (held_.stream) {
    held_.allocator->deallocate_async(held_.data, held_.device.index(), *held_.stream);
  } else {
    held_.allocator->deallocate(held_.data, held_.device.index());
  }
}

Result<DeviceMemoryBuffer> DeviceMemoryBuffer::create(size_t size, DeviceType type,
                                                      DeviceIndex index, size_t alignment) {
  const Result<DeviceAllocator*> allocator = allocator_for(type);
  MILLPOND_TRY(allocator.error());
  return create(size, **allocator, index, alignment);
}

Result<DeviceMemoryBuffer> DeviceMemoryBuffer::create(size_t size, DeviceAllocator& allocator,
                                                      DeviceIndex index, size_t alignment) {
  return make(size, allocator, index, std::nullopt, alignment);
}

Result<DeviceMemoryBuffer> DeviceMemoryBuffer::create_async(size_t size, DeviceType type,
                                                            DeviceIndex index, Stream stream,
                                                            size_t alignment) {
  const Result<DeviceAllocator*> allocator = allocator_for(type);
  MILLPOND_TRY(allocator.error());
  return create_async(size, **allocator, index, stream, alignment);
}

Result<DeviceMemoryBuffer> DeviceMemoryBuffer::create_async(size_t size, DeviceAllocator& allocator,
                                                            DeviceIndex index, Stream stream,
                                                            size_t alignment) {
  return make(size, allocator, index, stream, alignment);
}

}  // namespace millpond
