#pragma once

#include <millpond/device_info.h>

#include <array>

#include "backends/cuda/copies/device_transfers.h"
#include "backends/cuda/memory/device_memory.h"
#include "backends/cuda/memory/pinned_backup.h"
#include "backends/cuda/memory/virtual_memory.h"
#include "backends/cuda/streams/device_fences.h"
#include "pool/device/device_pool.h"

namespace millpond::cuda {

/// One GPU with its pool. Made at first use and never destroyed.
struct CudaDevice {
  using Name = std::array<char, 256>;

  CudaDevice(const pool::Options& options, CUdevice device, CUcontext primary, size_t total_bytes,
             bool is_integrated, const Name& device_name)
      : ordinal(device),
        context(primary),
        name(device_name),
        pages(primary, total_bytes, is_integrated),
        virtual_pages(primary, device),
        fences(primary),
        backup(primary),
        transfers(primary, device),
        pool(options, pages, virtual_pages.is_supported() ? &virtual_pages : nullptr, fences,
             &backup) {}

  CUdevice ordinal;
  CUcontext context;
  Name name;
  DevicePages pages;
  DeviceVirtualPages virtual_pages;
  DeviceFences fences;
  PinnedBackup backup;
  DeviceTransfers transfers;
  pool::DevicePool pool;
};

namespace detail {
extern std::array<std::atomic<CudaDevice*>, kMaxDevices> started_devices;
extern std::atomic<int> started_count;
Result<CudaDevice*> start_device(DeviceIndex index) noexcept;
Result<CudaDevice*> search_devices(const void* pointer, DeviceIndex index) noexcept;
}  // namespace detail

/// The device, or null if it has not been started or there is none.
inline CudaDevice* started_device(DeviceIndex index) noexcept {
  return index >= 0 && index < kMaxDevices
             ? detail::started_devices[static_cast<size_t>(index)].load(std::memory_order_acquire)
             : nullptr;
}

/// Checks the index, resolves -1, and starts the device if need be.
inline Result<CudaDevice*> cuda_device(DeviceIndex index) noexcept {
  if (CudaDevice* device = started_device(index)) [[likely]] {
    return device;
  }
  return detail::start_device(index);
}

/// Checks the index and resolves -1. A thread with no context has device 0, as in the CUDA runtime.
Result<DeviceIndex> resolve_index(DeviceIndex index) noexcept;

/// The device whose pool should be asked about a block: that of `index` unless another has it.
inline Result<CudaDevice*> device_holding(const void* pointer, DeviceIndex index) noexcept {
  CudaDevice* named = started_device(index);
  if (named != nullptr && (detail::started_count.load(std::memory_order_relaxed) == 1 ||
                           named->pool.may_own(pointer))) [[likely]] {
    return named;
  }
  return detail::search_devices(pointer, index);
}

/// 0 if there is no driver; the thread's last failure then says why.
DeviceIndex cuda_device_count() noexcept;

Result<DeviceInfo> cuda_info(DeviceIndex index) noexcept;

/// The same in every process. Does not start the device.
Result<std::array<uint8_t, 16>> cuda_uuid(DeviceIndex index) noexcept;

/// Blocks until the stream's work has ended. Refused during capture.
Error drain_stream(DeviceIndex index, CUstream stream) noexcept;

}  // namespace millpond::cuda
