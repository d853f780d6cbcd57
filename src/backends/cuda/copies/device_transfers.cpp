#include "backends/cuda/copies/device_transfers.h"

#include "backends/cuda/copies/scatter_kernel.h"
#include "backends/cuda/memory/pinned_pages.h"
#include "backends/cuda/scopes.h"

namespace millpond::cuda {
namespace {

constinit const std::atomic<PinnedPages::InChild> staging_in_child{PinnedPages::InChild::kZeros};

}  // namespace

Result<Address> DeviceTransfers::allocate_pinned(size_t size) {
  return PinnedPages(context_, staging_in_child).allocate_segment(size);
}

Error DeviceTransfers::free_pinned(Range memory) {
  return PinnedPages(context_, staging_in_child).free_segment(memory);
}

Result<uint64_t> DeviceTransfers::stream_id(CUstream stream) {
  unsigned long long id = UINT64_MAX;
  CUcontext current = nullptr;
  MILLPOND_TRY(check(driver().ctx_get_current(&current), "cuCtxGetCurrent"));
  // A green context's null stream is one like any other.
  if (stream != CU_STREAM_LEGACY || current != context_) {
    MILLPOND_TRY(check(driver().stream_get_id(stream, &id), "cuStreamGetId"));
  }
  return uint64_t{id};
}

Error DeviceTransfers::synchronize(CUstream stream) { return cuda::synchronize(stream); }

bool DeviceTransfers::synchronize_quietly(CUstream stream) {
  return driver().stream_synchronize(stream) == CUDA_SUCCESS;
}

Error DeviceTransfers::queue_copy(void* dst, const void* src, size_t size, CUstream stream) {
  return check(driver().memcpy_async(to_address(dst), to_address(src), size, stream),
               "cuMemcpyAsync");
}

bool DeviceTransfers::can_scatter() {
  if (scatter_kernel_.load() == nullptr) {
    const Locked locked(compiling_);
    if (!std::exchange(has_compiled_, true)) {
      int shares_addresses = 0;
      driver().device_get_attribute(
          &shares_addresses, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, device_);
      scatter_kernel_ =
          shares_addresses != 0 ? *in_context(context_, load_scatter_kernel) : nullptr;
    }
  }
  return scatter_kernel_.load() != nullptr;
}

void DeviceTransfers::forget_context() {
  const Locked locked(compiling_);
  has_compiled_ = false;
  scatter_kernel_ = nullptr;
}

Error DeviceTransfers::queue_scatter(const backend::Scatter& scatter, CUstream stream) {
  return launch_scatter_kernel(scatter_kernel_.load(), scatter, stream);
}

Result<backend::EventHandle> DeviceTransfers::create_event() {
  CUevent event = nullptr;
  MILLPOND_TRY(in_context(context_, [&] {
    return check(driver().event_create(&event, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  }));
  return backend::EventHandle{event};
}

void DeviceTransfers::destroy_event(backend::EventHandle event) {
  restore([&] { return driver().event_destroy(static_cast<CUevent>(event)); });
}

Error DeviceTransfers::record(backend::EventHandle event, CUstream stream) {
  return check(driver().event_record(static_cast<CUevent>(event), stream), "cuEventRecord");
}

Result<bool> DeviceTransfers::is_done(backend::EventHandle event) {
  const CUresult result = driver().event_query(static_cast<CUevent>(event));
  if (result == CUDA_ERROR_NOT_READY) {
    return false;
  }
  MILLPOND_TRY(check(result, "cuEventQuery"));
  return true;
}

Error DeviceTransfers::wait(backend::EventHandle event) {
  return check(driver().event_synchronize(static_cast<CUevent>(event)), "cuEventSynchronize");
}

Error DeviceTransfers::wait_outside_copy(backend::EventHandle event) {
  return relaxed([&] { return wait(event); });
}

}  // namespace millpond::cuda
