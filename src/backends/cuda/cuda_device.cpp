#include "backends/cuda/cuda_device.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/contexts.h"
#include "core/lazy.h"

namespace millpond::cuda {

constinit std::array<std::atomic<CudaDevice*>, kMaxDevices> detail::started_devices{};
constinit std::atomic<int> detail::started_count{0};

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
    // Plain allocations are fit for RDMA as they are.
    if (options->rdma && made->pool.uses_virtual_memory()) {
      MILLPOND_TRY(made->pool.enable_rdma());
    }
    ++detail::started_count;
    return made;
  });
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

Result<CudaDevice*> detail::start_device(DeviceIndex index) noexcept {
  const Result<DeviceIndex> resolved = resolve_index(index);
  MILLPOND_TRY(resolved.error());
  if (CudaDevice* device = started_device(*resolved)) {
    return device;
  }
  const auto slot = static_cast<size_t>(*resolved);
  const Result<CudaDevice*> device = devices[slot].get([&] { return make_device(*resolved); });
  if (device.ok()) {
    started_devices[slot].store(*device, std::memory_order_release);
  }
  return device;
}

Result<CudaDevice*> detail::search_devices(const void* pointer, DeviceIndex index) noexcept {
  if (index != -1) {
    MILLPOND_TRY(resolve_index(index).error());
  }
  for (DeviceIndex each = 0; each < kMaxDevices; ++each) {
    CudaDevice* device = started_device(each);
    if (device != nullptr &&
        (started_count.load(std::memory_order_relaxed) == 1 || device->pool.may_own(pointer))) {
      return device;
    }
  }
  return cuda_device(index);
}

DeviceIndex cuda_device_count() noexcept {
  const Result<const Driver*> cu = open_driver();
  return cu.ok() ? std::min((*cu)->device_count, kMaxDevices) : 0;
}

Result<DeviceInfo> cuda_info(DeviceIndex index) noexcept {
  MILLPOND_TRY(open_driver().error());
  const Result<CudaDevice*> found = cuda_device(index);
  MILLPOND_TRY(found.error());
  CudaDevice& device = **found;
  return DeviceInfo{device.name.data(), device.pages.total_bytes(), device.pages.free_bytes(),
                    device.pool.uses_virtual_memory(), device.pool.fallback_reason()};
}

Result<std::array<uint8_t, 16>> cuda_uuid(DeviceIndex index) noexcept {
  MILLPOND_TRY(open_driver().error());
  CUuuid uuid{};
  MILLPOND_TRY(check(driver().device_get_uuid(&uuid, index), "cuDeviceGetUuid"));
  return std::bit_cast<std::array<uint8_t, 16>>(uuid);
}

Error drain_stream(DeviceIndex index, CUstream stream) noexcept {
  const Result<CudaDevice*> device = cuda_device(index);
  MILLPOND_TRY(device.error());
  return on_stream((*device)->context, stream, [&] {
    MILLPOND_TRY(require_no_capture(stream, "waiting for a stream"));
    return relaxed([&] { return synchronize(stream); });
  });
}

}  // namespace millpond::cuda
