#include <millpond/detail/sharing_calls.h>

#include <bit>

#include "backends/cuda/sharing/exporter.h"
#include "backends/cuda/sharing/importer.h"

namespace millpond::detail {
namespace {

using cuda::sharing::Handle;

Result<SharedBlock> share_plain_memory(Address address) {
  MILLPOND_TRY(open_cuda_driver().error());
  CUdeviceptr start = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_RANGE_START_ADDR;
  void* value = &start;
  MILLPOND_TRY(cuda::check(cuda::driver().pointer_get_attributes(1, &attribute, &value, address),
                           "cuPointerGetAttributes"));
  CUipcMemHandle handle{};
  MILLPOND_TRY(cuda::check(cuda::driver().ipc_get_mem_handle(&handle, start), "cuIpcGetMemHandle"));
  return SharedBlock{std::bit_cast<SharingHandle>(handle), address - start};
}

}  // namespace

Result<SharedBlock> share_block(void* ptr, size_t nbytes) noexcept {
  const Address start = to_address(ptr);
  pool::Heap* heap = cuda::sharing::exporting_heap(start);
  if (heap == nullptr) {
    return share_plain_memory(start);
  }
  const Result<Handle> handle = cuda::sharing::export_range(*heap, {{start, start + nbytes}});
  MILLPOND_TRY(handle.error());
  return SharedBlock{std::bit_cast<SharingHandle>(*handle)};
}

bool is_own_handle(const SharingHandle& handle) noexcept {
  return std::bit_cast<Handle>(handle).mark == Handle::kMark;
}

Result<void*> open_block(const SharingHandle& handle, int index) noexcept {
  const Result<cuda::CudaDevice*> device = cuda::cuda_device(index);
  MILLPOND_TRY(device.error());
  const Result<Address> start = cuda::sharing::open_block(std::bit_cast<Handle>(handle), **device);
  MILLPOND_TRY(start.error());
  return to_pointer(*start);
}

void close_block(void* ptr) noexcept { cuda::sharing::close_block(to_address(ptr)); }

Error grant_open_blocks(int index) noexcept {
  cuda::CudaDevice* device = cuda::started_device(index);
  return device != nullptr ? cuda::sharing::grant_imports_again(*device) : Error::Ok;
}

}  // namespace millpond::detail
