#include "backends/cuda/memory/virtual_memory.h"

#include <fcntl.h>

#include <array>

#include "backends/cuda/scopes.h"
#include "backends/host_memory.h"

namespace millpond::cuda {

using backend::PageHandle;

constexpr CUmemAllocationHandleType kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr CUdevice_attribute kHasDescriptors =
    CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;

DeviceVirtualPages::DeviceVirtualPages(CUcontext context, CUdevice device) : context_(context) {
  properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties_.location.id = device;
  users_[static_cast<size_t>(device)] = true;
  // This costs nothing, and NCCL and MPI reach other processes of the machine in the same way.
  int has_descriptors = 0;
  driver().device_get_attribute(&has_descriptors, kHasDescriptors, device);
  properties_.requestedHandleTypes = has_descriptors != 0 ? kDescriptor : CU_MEM_HANDLE_TYPE_NONE;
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
         granularity != 0 && kGranule % granularity == 0;
}

Result<Address> DeviceVirtualPages::reserve(size_t size) {
  CUdeviceptr start = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemAddressReserve", [&](const Driver& cu) {
    return cu.mem_address_reserve(&start, size, kGranule, 0, 0);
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

// No attribute says so in every driver that is supported.
Error DeviceVirtualPages::require_host_pages() {
  if (has_made_host_pages_) {
    return Error::Ok;
  }
  int is_integrated = 0;
  driver().device_get_attribute(&is_integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED,
                                properties_.location.id);
  if (is_integrated != 0) {
    return fail(Error::NotSupported, "the memory of cuda:%d is the host's already",
                properties_.location.id);
  }
  const Result<PageHandle> page = create_on_host(kGranule);
  if (!page.ok() && page.error() != Error::MemoryAllocationFailed &&
      health().load() == backend::Health::kGood) {
    return fail_in_driver(Error::NotSupported, last_driver_error(),
                          "cuda:%d cannot keep pages in host memory: %s", properties_.location.id,
                          last_error_message());
  }
  MILLPOND_TRY(page.error());
  // Nothing else knows of the page, so there is no later chance.
  return release(*page) == Error::Ok ? Error::Ok : release(*page);
}

Result<PageHandle> DeviceVirtualPages::create_on_host(size_t size) {
  int node = 0;
  driver().device_get_attribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, properties_.location.id);
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
  properties.location.id = std::max(node, 0);
  CUmemGenericAllocationHandle page = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemCreate", [&](const Driver& cu) {
    return cu.mem_create(&page, size, &properties, 0);
  }));
  has_made_host_pages_ = true;
  return PageHandle{page};
}

size_t DeviceVirtualPages::host_headroom() { return backends::HostPages().free_bytes(); }

Error DeviceVirtualPages::release(PageHandle page) {
  return call_safely(context_, "cuMemRelease",
                     [&](const Driver& cu) { return cu.mem_release(page); });
}

Error DeviceVirtualPages::map(Range range, PageHandle page) {
  return call_safely(context_, "cuMemMap", [&](const Driver& cu) {
    return cu.mem_map(range.start, range.size(), 0, page, 0);
  });
}

Error DeviceVirtualPages::grant_access(Range range, bool writable) {
  std::array<CUmemAccessDesc, kMaxDevices> grants{};
  size_t count = 0;
  for (DeviceIndex user = 0; user < kMaxDevices; ++user) {
    if (has_peer(user)) {
      CUmemAccessDesc& grant = grants[count++];
      grant.location = properties_.location;
      grant.location.id = user;
      grant.flags = writable ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_READ;
    }
  }
  return call_safely(context_, "cuMemSetAccess", [&](const Driver& cu) {
    return cu.mem_set_access(range.start, range.size(), grants.data(), count);
  });
}

bool DeviceVirtualPages::has_peer(DeviceIndex peer) const {
  return users_[static_cast<size_t>(peer)];
}

Error DeviceVirtualPages::set_peer(DeviceIndex peer, bool has_access) {
  if (has_access) {
    int is_linked = 0;
    MILLPOND_TRY(check(driver().device_can_access_peer(&is_linked, peer, properties_.location.id),
                       "cuDeviceCanAccessPeer"));
    if (is_linked == 0) {
      return fail(Error::NotSupported, "cuda:%d has no link to the memory of cuda:%d", peer,
                  properties_.location.id);
    }
  }
  users_[static_cast<size_t>(peer)] = has_access;
  return Error::Ok;
}

Error DeviceVirtualPages::require(CUdevice_attribute attribute, const char* feature) const {
  int supported = 0;
  MILLPOND_TRY(check(driver().device_get_attribute(&supported, attribute, properties_.location.id),
                     "cuDeviceGetAttribute"));
  return supported != 0 ? Error::Ok
                        : fail(Error::NotSupported, "cuda:%d does not support %s",
                               properties_.location.id, feature);
}

void DeviceVirtualPages::allow_registration() {
  int supported = 0;
  driver().device_get_attribute(&supported,
                                CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
                                properties_.location.id);
  properties_.allocFlags.gpuDirectRDMACapable = supported != 0 ? 1 : 0;
}

Error DeviceVirtualPages::enable_rdma() {
  MILLPOND_TRY(require(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
                       "GPUDirect RDMA with virtual memory"));
  MILLPOND_TRY(require_descriptors());
  properties_.allocFlags.gpuDirectRDMACapable = 1;
  return Error::Ok;
}

Error DeviceVirtualPages::require_descriptors() const {
  return properties_.requestedHandleTypes == kDescriptor
             ? Error::Ok
             : fail(Error::NotSupported,
                    "cuda:%d does not support sharing memory through descriptors",
                    properties_.location.id);
}

Result<Descriptor> DeviceVirtualPages::export_page(PageHandle page) {
  int number = -1;
  MILLPOND_TRY(call_safely(context_, "cuMemExportToShareableHandle", [&](const Driver& cu) {
    return cu.mem_export(&number, page, kDescriptor, 0);
  }));
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return Descriptor(number);
}

Result<PageHandle> DeviceVirtualPages::import(int descriptor) {
  CUmemGenericAllocationHandle page = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemImportFromShareableHandle", [&](const Driver& cu) {
    return cu.mem_import(&page, to_pointer(static_cast<Address>(descriptor)), kDescriptor);
  }));
  return PageHandle{page};
}

Error DeviceVirtualPages::map_shared(Range range, int& descriptor) {
  MILLPOND_TRY(require_descriptors());
  const bool is_new = descriptor < 0;
  const Result<PageHandle> page = is_new ? create(range.size()) : import(descriptor);
  Error error = page.error();
  if (page.ok()) {
    Result<Descriptor> fresh = is_new ? export_page(*page) : Result(Descriptor());
    error = fresh.ok() ? map(range, *page) : fresh.error();
    if (error == Error::Ok && is_new) {
      descriptor = fresh->release();
    }
    // The mapping and the descriptor keep the memory.
    restore([&] { return driver().mem_release(*page); });
  }
  if (!is_new && error != Error::Ok && error != Error::MemoryAllocationFailed &&
      health().load() == backend::Health::kGood) {
    return fail_in_driver(Error::InvalidArgument, last_driver_error(),
                          "the descriptor is not a shared buffer of %zu bytes: %s", range.size(),
                          last_error_message());
  }
  return error;
}

Error DeviceVirtualPages::unmap(Range range) {
  return call_safely(context_, "cuMemUnmap",
                     [&](const Driver& cu) { return cu.mem_unmap(range.start, range.size()); });
}

}  // namespace millpond::cuda
