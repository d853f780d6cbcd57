#include "backends/cuda/hooks/calls/ipc.h"

#include <bit>

#include "backends/cuda/hooks/gpus.h"
#include "backends/cuda/sharing/exporter.h"
#include "backends/cuda/sharing/importer.h"

namespace millpond::cuda::hooks {
namespace {

pool::Allocation allocation_in(pool::Heap& heap, Address address) {
  return *heap.pool()->with_exports(heap, [=](const pool::Exports& exports) DEVICE_LOCKED {
    return Result(exports.allocation_around(address));
  });
}

}  // namespace

Range allocation_beside_the_hooks(Address address) noexcept {
  pool::Heap* heap = sharing::exporting_heap(address);
  return heap != nullptr ? allocation_in(*heap, address).range
                         : sharing::imported_block_holding(address);
}

CUresult get_ipc_handle(Original<PFN_cuIpcGetMemHandle_v4010> original, CUipcMemHandle* handle,
                        CUdeviceptr address) {
  const Found found = find_block(address);
  if (found.block && (found.gpu == nullptr || found.block->pool != nullptr)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  pool::Heap* heap = sharing::exporting_heap(address);
  if (heap == nullptr && found.block) {
    return to_result(fail(Error::NotSupported,
                          "without virtual memory, cudaIpcGetMemHandle needs a block of the "
                          "driver's own; run the program with MILLPOND_PASS_THROUGH=device"));
  }
  if (heap == nullptr || handle == nullptr) {
    return original(handle, address);
  }
  if (!found.block && found.served != nullptr && !found.served->has_other_users()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const pool::Allocation allocation =
      found.block ? pool::Allocation{found.block->range} : allocation_in(*heap, address);
  const Result<sharing::Handle> made = sharing::export_range(*heap, allocation);
  if (made.ok()) {
    *handle = std::bit_cast<CUipcMemHandle>(*made);
  }
  return to_result(made.error());
}

CUresult open_ipc_handle(Original<PFN_cuIpcOpenMemHandle_v11000> original, CUdeviceptr* start,
                         CUipcMemHandle handle, unsigned flags) {
  const auto own = std::bit_cast<sharing::Handle>(handle);
  if (own.mark != sharing::Handle::kMark || start == nullptr || !has_driver()) {
    return original(start, handle, flags);
  }
  CUdevice index = 0;
  if (const CUresult result = driver().ctx_get_device(&index); result != CUDA_SUCCESS) {
    return result;
  }
  const Result<CudaDevice*> device = cuda_device(index);
  const Result<Address> block = device.ok() ? sharing::open_block(own, **device) : device.error();
  if (!block.ok()) {
    report(block.error());
    return CUDA_ERROR_INVALID_HANDLE;
  }
  *start = *block;
  return CUDA_SUCCESS;
}

CUresult close_ipc_handle(Original<PFN_cuIpcCloseMemHandle_v4010> original, CUdeviceptr start) {
  return sharing::close_block(start) ? CUDA_SUCCESS : original(start);
}

}  // namespace millpond::cuda::hooks
