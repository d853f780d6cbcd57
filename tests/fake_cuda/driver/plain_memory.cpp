// Plain device allocations, pinned host memory, and what a pointer is.

#include <sys/mman.h>

#include <algorithm>

#include "fake_cuda/driver/address_space.h"
#include "fake_cuda/driver/capture.h"
#include "fake_cuda/driver/context.h"

namespace fake_cuda {
namespace {

// An allocation starts this far into its first page, so it has only the promised alignment.
constexpr size_t kSkew = 256;

/// The current device, for a call that needs one and that a capture can bar.
int device_for_unsafe_call() {
  const int device = current_device();
  require_no_barring_capture();
  return device;
}

Mapping& mapping_from(uintptr_t start, Origin origin, CUresult otherwise) {
  Mapping* mapping = mapping_at(start);
  if (mapping == nullptr || mapping->start != start || mapping->origin != origin) {
    violation("bad address: nothing to give back starts at %#zx", start);
    throw Refusal{otherwise};
  }
  return *mapping;
}

template <typename T>
void store(void* data, T value) {
  *static_cast<T*>(data) = value;
}

void get_attribute(void* data, CUpointer_attribute attribute, const Mapping* mapping) {
  const bool known = mapping != nullptr;
  const int device = known ? mapping->memory->device() : CU_DEVICE_INVALID;
  const unsigned type = device == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  const Range mapped = known ? Range{as_pointer(mapping->start), mapping->bytes} : Range{};
  // For virtual memory the range is the whole reservation, mapped or not.
  const Range range =
      known && mapping->origin == Origin::Map ? reservation_at(mapping->start) : mapped;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return store(data, known ? type : 0U);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store(data, device == kHost ? 0 : device);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store(data, 0U);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return store<CUdeviceptr>(data, as_address(range.start));
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return store(data, range.bytes);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return store<CUdeviceptr>(data, as_address(mapped.start));
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return store(data, mapped.bytes);
    default:
      throw Refusal{CUDA_ERROR_NOT_SUPPORTED};
  }
}

}  // namespace
}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call("cuMemGetInfo", Path::Locked, [&] {
    const size_t unused = config().device_bytes - physical_bytes(device_for_unsafe_call());
    *free = unused - std::min(unused, config().page_cache_bytes);
    *total = config().device_bytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  return call("cuMemAlloc", Path::Locked, [&] {
    const int device = device_for_unsafe_call();
    require(bytesize != 0);
    auto memory = std::make_shared<Memory>(device, bytesize);
    void* pages = mmap(nullptr, kSkew + bytesize, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    *dptr = as_address(pages) + kSkew;
    add_mapping(Origin::Alloc, *dptr, std::move(memory), only(device));
  });
}

CUresult cuMemFree(CUdeviceptr dptr) {
  return call("cuMemFree", Path::Locked, [&] {
    device_for_unsafe_call();
    Mapping& mapping = mapping_from(dptr, Origin::Alloc, CUDA_ERROR_INVALID_VALUE);
    munmap(as_pointer(dptr - kSkew), kSkew + mapping.bytes);
    remove_mapping(mapping, "cuMemFree");
  });
}

// Nothing frees it.
CUresult cuMemAllocHost(void** pp, size_t bytesize) {
  return call("cuMemAllocHost", Path::Locked, [&] {
    device_for_unsafe_call();
    *pp = mmap(nullptr, bytesize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(*pp != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    add_mapping(Origin::Register, as_address(*pp), std::make_shared<Memory>(kHost, bytesize),
                kAllDevices);
  });
}

CUresult cuMemHostRegister(void* p, size_t bytesize, unsigned int Flags) {
  return call("cuMemHostRegister", Path::Locked, [&] {
    const int device = device_for_unsafe_call();
    require(p != nullptr && bytesize != 0);
    require(!any_mapping_in(as_address(p), bytesize), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    const bool portable = (Flags & CU_MEMHOSTREGISTER_PORTABLE) != 0;
    add_mapping(Origin::Register, as_address(p), std::make_shared<Memory>(kHost, bytesize),
                portable ? kAllDevices : only(device));
  });
}

CUresult cuMemHostUnregister(void* p) {
  return call("cuMemHostUnregister", Path::Locked, [&] {
    device_for_unsafe_call();
    remove_mapping(
        mapping_from(as_address(p), Origin::Register, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
        "cuMemHostUnregister");
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr ptr) {
  return call("cuPointerGetAttribute", Path::Locked, [&] {
    require(mapping_at(ptr) != nullptr);
    get_attribute(data, attribute, mapping_at(ptr));
  });
}

CUresult cuPointerGetAttributes(unsigned int numAttributes, CUpointer_attribute* attributes,
                                void** data, CUdeviceptr ptr) {
  return call("cuPointerGetAttributes", Path::Locked, [&] {
    for (unsigned i = 0; i < numAttributes; ++i) {
      get_attribute(data[i], attributes[i], mapping_at(ptr));
    }
  });
}
