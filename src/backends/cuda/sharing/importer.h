#pragma once

// Maps the blocks of other processes. They are outside the pool, its limit and its figures. All
// calls are thread-safe.

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/sharing/protocol.h"

namespace millpond::cuda::sharing {

/// The block's address on the device. Unless its pages are still mapped, this blocks until their
/// exporter answers, and fails if that takes ten seconds. Legal during capture.
Result<Address> open_block(const Handle& handle, CudaDevice& device) noexcept;

/// Undoes one `open_block`; false if there is none at that address. The last user of some pages
/// waits for the device, except during a known capture.
bool close_block(Address start) noexcept;
/// Before the device's context ends.
void close_all_blocks(const CudaDevice& device) noexcept;

/// The open block that has this address, or an empty range.
Range imported_block_holding(Address address) noexcept;

/// After the device's peers have changed.
Error grant_imports_again(CudaDevice& device) noexcept;

}  // namespace millpond::cuda::sharing
