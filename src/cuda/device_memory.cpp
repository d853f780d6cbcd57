#include "cuda/device_memory.h"

#include "cuda/scopes.h"

namespace millpond::cuda {

using pool::Address;
using pool::PageHandle;
using pool::Range;

Result<size_t> DevicePages::ask_free_bytes() {
  size_t free = 0;
  size_t total = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemGetInfo",
                           [&](const Driver& cu) { return cu.mem_get_info(&free, &total); }));
  return free;
}

size_t DevicePages::free_bytes() { return *ask_free_bytes(); }

size_t DevicePages::headroom() {
  const Result<size_t> free = ask_free_bytes();
  return free.ok() ? *free : total_;
}

Result<Address> DevicePages::allocate_segment(size_t size) {
  CUdeviceptr start = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemAlloc",
                           [&](const Driver& cu) { return cu.mem_alloc(&start, size); }));
  return Address{start};
}

Error DevicePages::free_segment(Range segment) {
  return call_safely(context_, "cuMemFree",
                     [&](const Driver& cu) { return cu.mem_free(segment.start); });
}

template <typename Enqueue>
Error DevicePages::run_aside(const char* name, Enqueue enqueue) {
  if (side_stream_ == nullptr) {
    MILLPOND_TRY(call_safely(context_, "cuStreamCreate", [&](const Driver& cu) {
      return cu.stream_create(&side_stream_, CU_STREAM_NON_BLOCKING);
    }));
  }
  MILLPOND_TRY(call_safely(context_, name, enqueue));
  const auto drain = [&] {
    return call_safely(context_, "cuStreamSynchronize",
                       [&](const Driver& cu) { return cu.stream_synchronize(side_stream_); });
  };
  // The work is queued, and the caller is about to let go of what it touches.
  return drain() == Error::Ok ? Error::Ok : drain();
}

Error DevicePages::fill(Range range, uint8_t value) {
  return run_aside("cuMemsetD8Async", [&](const Driver& cu) {
    return cu.memset_async(range.start, value, range.size(), side_stream_);
  });
}

Error DevicePages::read(Range range, uint8_t* destination) {
  return run_aside("cuMemcpyAsync", [&](const Driver& cu) {
    return cu.memcpy_async(pool::to_address(destination), range.start, range.size(), side_stream_);
  });
}

DeviceVirtualPages::DeviceVirtualPages(CUcontext context, CUdevice device) : context_(context) {
  properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties_.location.id = device;
}

bool DeviceVirtualPages::is_supported() const {
  const Driver& cu = driver();
  int supported = 0;
  size_t granularity = 0;
  return cu.device_get_attribute(&supported,
                                 CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                                 properties_.location.id) == CUDA_SUCCESS &&
         supported != 0 &&
         cu.mem_get_granularity(&granularity, &properties_, CU_MEM_ALLOC_GRANULARITY_MINIMUM) ==
             CUDA_SUCCESS &&
         granularity != 0 && pool::kGranule % granularity == 0;
}

Result<Address> DeviceVirtualPages::reserve(size_t size) {
  CUdeviceptr start = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemAddressReserve", [&](const Driver& cu) {
    return cu.mem_address_reserve(&start, size, pool::kGranule, 0, 0);
  }));
  return Address{start};
}

Error DeviceVirtualPages::unreserve(Range range) {
  return call_safely(context_, "cuMemAddressFree", [&](const Driver& cu) {
    return cu.mem_address_free(range.start, range.size());
  });
}

Result<PageHandle> DeviceVirtualPages::create(size_t size) {
  CUmemGenericAllocationHandle page = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemCreate", [&](const Driver& cu) {
    return cu.mem_create(&page, size, &properties_, 0);
  }));
  return PageHandle{page};
}

Error DeviceVirtualPages::release(PageHandle page) {
  return call_safely(context_, "cuMemRelease",
                     [&](const Driver& cu) { return cu.mem_release(page); });
}

Error DeviceVirtualPages::map(Range range, PageHandle page) {
  return call_safely(context_, "cuMemMap", [&](const Driver& cu) {
    return cu.mem_map(range.start, range.size(), 0, page, 0);
  });
}

Error DeviceVirtualPages::grant_access(Range range) {
  const CUmemAccessDesc access{properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return call_safely(context_, "cuMemSetAccess", [&](const Driver& cu) {
    return cu.mem_set_access(range.start, range.size(), &access, 1);
  });
}

Error DeviceVirtualPages::unmap(Range range) {
  return call_safely(context_, "cuMemUnmap",
                     [&](const Driver& cu) { return cu.mem_unmap(range.start, range.size()); });
}

}  // namespace millpond::cuda
