#include "c_api/allocators.h"

using namespace millpond;
using namespace millpond::c_api;

namespace {

template <typename Call>
millpond_error_t allocate_with(millpond_device_type_t type, void** ptr, Call call) {
  return deliver(ptr, [&] { return with_allocator(type, call); });
}

/// Freeing null is quiet even where there is no such device, so that clean-up needs no test.
template <typename Call>
void deallocate_with(millpond_device_type_t type, void* ptr, Call call) {
  if (ptr != nullptr) {
    report(with_allocator(type, [&](DeviceAllocator& allocator) {
      call(allocator);
      return Error::Ok;
    }));
  }
}

}  // namespace

millpond_error_t millpond_allocate(void** ptr, size_t nbytes, size_t alignment,
                                   millpond_device_t device) noexcept {
  return allocate_with(device.type, ptr, [&](DeviceAllocator& allocator) {
    return allocator.allocate(nbytes, device.index, alignment_or_default(alignment));
  });
}

void millpond_deallocate(void* ptr, millpond_device_t device) noexcept {
  deallocate_with(device.type, ptr,
                  [&](DeviceAllocator& allocator) { allocator.deallocate(ptr, device.index); });
}

millpond_error_t millpond_allocate_async(void** ptr, size_t nbytes, size_t alignment,
                                         millpond_device_t device,
                                         millpond_stream_t stream) noexcept {
  return allocate_with(device.type, ptr, [&](DeviceAllocator& allocator) {
    return allocator.allocate_async(nbytes, device.index, stream, alignment_or_default(alignment));
  });
}

void millpond_deallocate_async(void* ptr, millpond_device_t device,
                               millpond_stream_t stream) noexcept {
  deallocate_with(device.type, ptr, [&](DeviceAllocator& allocator) {
    allocator.deallocate_async(ptr, device.index, stream);
  });
}

millpond_error_t millpond_declare_use(void* ptr, millpond_device_t device,
                                      millpond_stream_t stream) noexcept {
  return to_c(with_allocator(device.type, [&](DeviceAllocator& allocator) {
    return allocator.declare_use(ptr, device.index, stream);
  }));
}

millpond_error_t millpond_allocate_host(void** ptr, size_t nbytes, size_t alignment,
                                        millpond_device_type_t type) noexcept {
  return allocate_with(type, ptr, [&](DeviceAllocator& allocator) {
    return allocator.allocate_host(nbytes, alignment_or_default(alignment));
  });
}

void millpond_deallocate_host(void* ptr, millpond_device_type_t type) noexcept {
  deallocate_with(type, ptr, [&](DeviceAllocator& allocator) { allocator.deallocate_host(ptr); });
}
