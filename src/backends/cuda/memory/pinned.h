#pragma once

#include "pool/device/device_pool.h"

namespace millpond::cuda {

/// The pool of pinned host memory, which serves every device. Made at first use, never destroyed.
Result<pool::DevicePool*> pinned_pool() noexcept;

/// The same, or null if it has not been started.
pool::DevicePool* started_pinned_pool() noexcept;

/// Frees a block, and keeps the cache within its limit.
Error free_pinned(void* pointer) noexcept;

Error limit_pinned_cache(size_t limit) noexcept;

/// Trims the pool and the staging area.
Error trim_pinned() noexcept;

}  // namespace millpond::cuda
