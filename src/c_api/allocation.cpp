// These take the adapters' way to the pools, which saves the hop through an allocator.

#include <millpond/detail/adapter_calls.h>

#include "c_api/allocators.h"
#include "runtime/built_in.h"

using namespace millpond;
using namespace millpond::c_api;
namespace direct = millpond::detail;

namespace {

bool is_cpu(millpond_device_t device) {
  return device.type == MILLPOND_DEVICE_CPU && (device.index == 0 || device.index == -1);
}

/// For a device that is neither the CPU nor of the CUDA type.
[[gnu::cold]] Error refuse(millpond_device_t device) {
  const Result<Device> checked = from_c(device);
  return checked.ok() ? runtime::built_in_pool(*checked).error() : checked.error();
}

/// The CPU has one kind of memory and no streams, so the calls differ only in `on_cuda`.
template <typename OnCuda>
millpond_error_t allocate_on(millpond_device_t device, void** ptr, size_t nbytes, size_t alignment,
                             OnCuda on_cuda) {
  return deliver(ptr, [&]() -> Result<void*> {
    if (device.type == MILLPOND_DEVICE_CUDA) {
      return on_cuda(alignment_or_default(alignment));
    }
    return is_cpu(device) ? direct::allocate_cpu(nbytes, alignment_or_default(alignment))
                          : refuse(device);
  });
}

/// The direct calls log their own failures. Freeing null is quiet even where there is no such
/// device.
template <typename OnCuda>
void deallocate_on(millpond_device_t device, void* ptr, OnCuda on_cuda) {
  if (ptr == nullptr) {
    return;
  }
  if (device.type == MILLPOND_DEVICE_CUDA) {
    (void)on_cuda();
  } else if (is_cpu(device)) {
    (void)direct::deallocate_cpu(ptr);
  } else {
    report(refuse(device));
  }
}

}  // namespace

millpond_error_t millpond_allocate(void** ptr, size_t nbytes, size_t alignment,
                                   millpond_device_t device) noexcept {
  return allocate_on(device, ptr, nbytes, alignment, [&](size_t aligned) {
    return direct::allocate(nbytes, device.index, aligned);
  });
}

void millpond_deallocate(void* ptr, millpond_device_t device) noexcept {
  deallocate_on(device, ptr, [&] { return direct::deallocate(ptr, device.index); });
}

millpond_error_t millpond_allocate_async(void** ptr, size_t nbytes, size_t alignment,
                                         millpond_device_t device,
                                         millpond_stream_t stream) noexcept {
  return allocate_on(device, ptr, nbytes, alignment, [&](size_t aligned) {
    return direct::allocate_async(nbytes, device.index, stream, aligned);
  });
}

void millpond_deallocate_async(void* ptr, millpond_device_t device,
                               millpond_stream_t stream) noexcept {
  deallocate_on(device, ptr, [&] { return direct::deallocate_async(ptr, device.index, stream); });
}

millpond_error_t millpond_declare_use(void* ptr, millpond_device_t device,
                                      millpond_stream_t stream) noexcept {
  return to_c(with_allocator(device.type, [&](DeviceAllocator& allocator) {
    return allocator.declare_use(ptr, device.index, stream);
  }));
}

millpond_error_t millpond_allocate_host(void** ptr, size_t nbytes, size_t alignment,
                                        millpond_device_type_t type) noexcept {
  return allocate_on({type, 0}, ptr, nbytes, alignment, [&](size_t aligned) {
    return direct::allocate_pinned(nbytes, aligned, direct::WithoutGpu::Fail);
  });
}

void millpond_deallocate_host(void* ptr, millpond_device_type_t type) noexcept {
  deallocate_on({type, 0}, ptr, [&] { return direct::deallocate_pinned(ptr); });
}
