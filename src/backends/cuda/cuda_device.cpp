#include "backends/cuda/cuda_device.h"

#include <algorithm>

#include "backend/started_pools.h"
#include "backends/cuda/contexts.h"
#include "backends/cuda/memory/pinned.h"
#include "backends/cuda/scopes.h"
#include "core/lazy.h"

namespace millpond::cuda {

namespace {

constinit std::array<Lazy<CudaDevice>, kMaxDevices> devices;

Result<std::unique_ptr<CudaDevice>> make_device(DeviceIndex index) {
  const Result<pool::Options> options = pool::options_from_environment({DeviceType::CUDA, index});
  MILLPOND_TRY(options.error());
  return relaxed([&]() -> Result<std::unique_ptr<CudaDevice>> {
    const Driver& cu = driver();
    CUdevice device = 0;
    CudaDevice::Name name{};
    size_t total_bytes = 0;
    int is_integrated = 0;
    CUcontext context = nullptr;
    MILLPOND_TRY(check(cu.device_get(&device, index), "cuDeviceGet"));
    MILLPOND_TRY(check(cu.device_get_name(name.data(), static_cast<int>(name.size() - 1), device),
                       "cuDeviceGetName"));
    MILLPOND_TRY(check(cu.device_total_mem(&total_bytes, device), "cuDeviceTotalMem"));
    MILLPOND_TRY(
        check(cu.device_get_attribute(&is_integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, device),
              "cuDeviceGetAttribute"));
    MILLPOND_TRY(check(cu.primary_ctx_retain(&context, device), "cuDevicePrimaryCtxRetain"));
    auto made = std::make_unique<CudaDevice>(*options, device, context, total_bytes,
                                             is_integrated != 0, name);
    if (is_hooked()) {
      made->virtual_pages.allow_registration();
    }
    // Plain allocations are fit for RDMA as they are.
    if (options->rdma && made->pool.uses_virtual_memory()) {
      MILLPOND_TRY(made->pool.enable_rdma());
    }
    return made;
  });
}

// A primary context keeps its handle when it is made again.
Error hold_context(CudaDevice& device) {
  if (device.holds_context) {
    return Error::Ok;
  }
  CUcontext context = nullptr;
  MILLPOND_TRY(
      check(driver().primary_ctx_retain(&context, device.ordinal), "cuDevicePrimaryCtxRetain"));
  if (context != device.context || device.holds_context.exchange(true)) {
    restore([&] { return driver().primary_ctx_release(device.ordinal); });
  }
  return context == device.context
             ? Error::Ok
             : fail(Error::NotSupported, "the primary context of cuda:%d has a new handle",
                    device.ordinal);
}

// Runs after the program's static objects have been destroyed, and makes no CUDA call.
[[gnu::destructor]] void report_device_leaks() {
  for (const Lazy<CudaDevice>& each : devices) {
    if (CudaDevice* device = each.peek()) {
      device->pool.report_leaks();
    }
  }
}

}  // namespace

Result<DeviceIndex> resolve_index(DeviceIndex index) noexcept {
  const DeviceIndex count = cuda_device_count();
  if (count == 0) {
    return last_error();
  }
  if (index == -1) {
    CUdevice current = 0;
    const CUresult result = count == 1 ? CUDA_SUCCESS : driver().ctx_get_device(&current);
    if (result != CUDA_ERROR_INVALID_CONTEXT) {
      MILLPOND_TRY(check(result, "cuCtxGetDevice"));
    }
    index = current;
  }
  if (index < 0 || index >= count) {
    return fail(Error::InvalidArgument, "there is no CUDA device %d; this process has %d", index,
                count);
  }
  return index;
}

// A device counts as started only once its pool is listed, so that no block precedes the listing.
CudaDevice* started_device(DeviceIndex index) noexcept {
  return index >= 0 && backend::started_pools.find({DeviceType::CUDA, index}) != nullptr
             ? devices[static_cast<size_t>(index)].peek()
             : nullptr;
}

Result<CudaDevice*> cuda_device(DeviceIndex index) noexcept {
  if (CudaDevice* device = started_device(index)) [[likely]] {
    return device;
  }
  const Result<DeviceIndex> resolved = resolve_index(index);
  MILLPOND_TRY(resolved.error());
  if (CudaDevice* device = started_device(*resolved)) {
    return device;
  }
  const Result<CudaDevice*> device =
      devices[static_cast<size_t>(*resolved)].get([&] { return make_device(*resolved); });
  MILLPOND_TRY(device.ok() ? hold_context(**device) : device.error());
  backend::started_pools.add({DeviceType::CUDA, *resolved}, cuda_device_count(), (*device)->pool);
  return device;
}

Error wait_for_device(CudaDevice& device) noexcept {
  return with_event(device.context, [&](CUevent event) {
    MILLPOND_TRY(device.fences.record_device(event));
    return device.fences.wait_on_host(event);
  });
}

Error stop_device(CudaDevice& device) noexcept {
  MILLPOND_TRY(device.transfers.staging().trim());
  MILLPOND_TRY(detach_pinned(device.context));
  MILLPOND_TRY(device.pool.trim());
  MILLPOND_TRY(device.pool.drop_events());
  // A block that was freed on another device's stream waits for an event of that device.
  for (DeviceIndex index = 0; index < cuda_device_count(); ++index) {
    if (CudaDevice* each = started_device(index)) {
      MILLPOND_TRY(each->pool.drop_events(device.context));
    }
  }
  device.pages.forget_context();
  device.fences.forget_context();
  device.transfers.forget_context();
  backend::started_pools.remove(device.pool.device());
  device.holds_context = false;
  return check(driver().primary_ctx_release(device.ordinal), "cuDevicePrimaryCtxRelease");
}

DeviceIndex cuda_device_count() noexcept {
  const Result<const Driver*> cu = open_cuda_driver();
  return cu.ok() ? std::min((*cu)->device_count, kMaxDevices) : 0;
}

}  // namespace millpond::cuda
