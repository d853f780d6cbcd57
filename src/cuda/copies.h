#pragma once

#include <millpond/device.h>

#include "cuda/driver.h"

namespace millpond::cuda {

/// Copies in any direction after earlier work on the legacy stream, and waits for the data.
Error copy(void* dst, const void* src, size_t size, DeviceIndex index) noexcept;

/// Queues a copy in any direction.
Error copy_async(void* dst, const void* src, size_t size, DeviceIndex index,
                 CUstream stream) noexcept;

}  // namespace millpond::cuda
