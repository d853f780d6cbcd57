#pragma once

#include "pool/device/device_pool.h"

namespace millpond::cuda {

/// The pool of pinned host memory, which serves every device. Made at first use, never destroyed.
Result<pool::DevicePool*> pinned_pool() noexcept;

/// Trims the pool and the staging area.
Error trim_pinned() noexcept;

}  // namespace millpond::cuda
