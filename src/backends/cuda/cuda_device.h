#pragma once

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
  /// It has retained the context, as it has unless it is stopped.
  std::atomic<bool> holds_context{true};
};

// Only the last two of these wait for work on a GPU, or are not legal during capture.

/// 0 if there is no driver; the thread's last failure then says why.
DeviceIndex cuda_device_count() noexcept;

/// Checks the index and resolves -1. A thread with no context has device 0, as in the CUDA runtime.
Result<DeviceIndex> resolve_index(DeviceIndex index) noexcept;

/// The device, or null if it has not been started or there is none.
CudaDevice* started_device(DeviceIndex index) noexcept;

/// Checks the index, resolves -1, and starts the device if need be.
Result<CudaDevice*> cuda_device(DeviceIndex index) noexcept;

/// For all work of its primary and green contexts. Error::InvalidState during a known capture.
Error wait_for_device(CudaDevice& device) noexcept;

/// Lets go of the primary context and of all that would end with it. Live blocks of virtual memory
/// stay, and the next call starts the device again. Waits for its frees. No other thread
/// may be using the device, and nothing may be capturing.
Error stop_device(CudaDevice& device) noexcept;

}  // namespace millpond::cuda
