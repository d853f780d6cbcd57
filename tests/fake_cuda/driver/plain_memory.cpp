// Plain device allocations, pinned host memory, and what a pointer is.

#include "fake_cuda/driver/plain_memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "fake_cuda/driver/capture.h"
#include "fake_cuda/driver/context.h"
#include "fake_cuda/driver/streams.h"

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

void begin_free() {
  device_for_unsafe_call();
  if (config().frees_wait) {
    uncaptured_work(current_context()).wait();
  }
}

Mapping& mapping_from(uintptr_t start, Origin origin, CUresult otherwise) {
  Mapping* mapping = mapping_at(start);
  if (mapping == nullptr || mapping->start != start || mapping->origin != origin) {
    violation("bad address: nothing to give back starts at %#zx", start);
    throw Refusal{otherwise};
  }
  return *mapping;
}

/// The device of each allocation and registration of a primary context, by its start.
std::map<uintptr_t, int>& primary_memory() { return immortal<std::map<uintptr_t, int>>(); }

void note_context_of(uintptr_t start) {
  if (current_context().kind.get() != ContextKind::Created) {
    primary_memory()[start] = current_device();
  }
}

void remove(Mapping& mapping, const char* name) {
  primary_memory().erase(mapping.start);
  if (mapping.origin == Origin::Alloc) {
    munmap(as_pointer(mapping.start - kSkew), kSkew + mapping.bytes);
  }
  remove_mapping(mapping, name);
}

void allocate_plain(CUdeviceptr* start, size_t bytes) {
  const int device = device_for_unsafe_call();
  require(start != nullptr && bytes != 0);
  *start = allocate_on_device(device, bytes);
  note_context_of(*start);
}

// Its addresses are never given back.
void allocate_pinned(void** start, size_t bytes) {
  device_for_unsafe_call();
  *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(*start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  add_mapping(Origin::Register, as_address(*start), std::make_shared<Memory>(kHost, bytes),
              kAllDevices);
  note_context_of(as_address(*start));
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
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return store<unsigned long long>(data, known ? mapping->memory->extent().start : 0);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return store<void*>(data, nullptr);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return store(data, mapping != nullptr && mapping->origin == Origin::Alloc ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return store(data, 0U);
    default:
      throw Refusal{CUDA_ERROR_NOT_SUPPORTED};
  }
}

}  // namespace

uintptr_t allocate_on_device(int device, size_t bytes) {
  auto memory = std::make_shared<Memory>(device, bytes);
  void* pages = mmap(nullptr, kSkew + bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  add_mapping(Origin::Alloc, as_address(pages) + kSkew, std::move(memory), only(device));
  return as_address(pages) + kSkew;
}

void end_memory_of(int device) {
  for (const auto& [start, its_device] : std::map(primary_memory())) {
    if (its_device == device) {
      remove(*mapping_at(start), "the end of a context");
    }
  }
}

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
  return call("cuMemAlloc", Path::Locked, [&] { allocate_plain(dptr, bytesize); });
}

CUresult cuMemAllocPitch(CUdeviceptr* dptr, size_t* pPitch, size_t WidthInBytes, size_t Height,
                         unsigned int ElementSizeBytes) {
  return call("cuMemAllocPitch", Path::Locked, [&] {
    require(ElementSizeBytes == 4 || ElementSizeBytes == 8 || ElementSizeBytes == 16);
    *pPitch = (WidthInBytes + 511) / 512 * 512;
    allocate_plain(dptr, *pPitch * Height);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* dptr, size_t bytesize, unsigned int /*flags*/) {
  return call("cuMemAllocManaged", Path::Locked, [&] { allocate_plain(dptr, bytesize); });
}

CUresult cuMemFree(CUdeviceptr dptr) {
  return call("cuMemFree", Path::Locked, [&] {
    begin_free();
    if (dptr != 0) {
      remove(mapping_from(dptr, Origin::Alloc, CUDA_ERROR_INVALID_VALUE), "cuMemFree");
    }
  });
}

CUresult cuMemAllocHost(void** pp, size_t bytesize) {
  return call("cuMemAllocHost", Path::Locked, [&] { allocate_pinned(pp, bytesize); });
}

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned int /*Flags*/) {
  return call("cuMemHostAlloc", Path::Locked, [&] { allocate_pinned(pp, bytesize); });
}

CUresult cuMemFreeHost(void* p) {
  return call("cuMemFreeHost", Path::Locked, [&] {
    begin_free();
    remove(mapping_from(as_address(p), Origin::Register, CUDA_ERROR_INVALID_VALUE),
           "cuMemFreeHost");
  });
}

CUresult cuMemHostGetFlags(unsigned int* pFlags, void* p) {
  return call("cuMemHostGetFlags", Path::Locked, [&] {
    require(mapping_at(as_address(p)) != nullptr);
    *pFlags = CU_MEMHOSTALLOC_DEVICEMAP;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* pbase, size_t* psize, CUdeviceptr dptr) {
  return call("cuMemGetAddressRange", Path::Locked, [&] {
    require(mapping_at(dptr) != nullptr, CUDA_ERROR_NOT_FOUND);
    *pbase = mapping_at(dptr)->start;
    *psize = mapping_at(dptr)->bytes;
  });
}

CUresult cuPointerSetAttribute(const void* /*value*/, CUpointer_attribute /*attribute*/,
                               CUdeviceptr ptr) {
  return call("cuPointerSetAttribute", Path::Locked, [&] {
    require(mapping_at(ptr) != nullptr);
    require(mapping_at(ptr)->origin != Origin::Map, CUDA_ERROR_NOT_SUPPORTED);
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* pHandle, CUdeviceptr dptr) {
  return call("cuIpcGetMemHandle", Path::Locked, [&] {
    require(mapping_at(dptr) != nullptr && mapping_at(dptr)->origin == Origin::Alloc);
    *pHandle = {};
  });
}

// The driver's own memory cannot pass between processes here.
CUresult cuIpcOpenMemHandle(CUdeviceptr* /*pdptr*/, CUipcMemHandle /*handle*/, unsigned /*Flags*/) {
  return call("cuIpcOpenMemHandle", Path::Locked, [] { require(false); });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr /*dptr*/) {
  return call("cuIpcCloseMemHandle", Path::Locked, [] { require(false); });
}

CUresult cuMemHostRegister(void* p, size_t bytesize, unsigned int Flags) {
  return call("cuMemHostRegister", Path::Locked, [&] {
    const int device = device_for_unsafe_call();
    require(p != nullptr && bytesize != 0);
    require(!any_mapping_in(as_address(p), bytesize), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    const bool portable = (Flags & CU_MEMHOSTREGISTER_PORTABLE) != 0;
    add_mapping(Origin::Register, as_address(p), std::make_shared<Memory>(kHost, bytesize),
                portable ? kAllDevices : only(device));
    note_context_of(as_address(p));
  });
}

CUresult cuMemHostUnregister(void* p) {
  return call("cuMemHostUnregister", Path::Locked, [&] {
    device_for_unsafe_call();
    remove(mapping_from(as_address(p), Origin::Register, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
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
