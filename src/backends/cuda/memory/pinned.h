#pragma once

#include "pool/device/device_pool.h"

namespace millpond::cuda {

/// The pool of pinned host memory, which serves every device. Made at first use, which starts that
/// device, and never destroyed.
Result<pool::DevicePool*> pinned_pool(DeviceIndex index = -1) noexcept;

/// Trims the pool and the staging area.
Error trim_pinned() noexcept;

/// The context with which that pool's memory is registered; null before its start.
CUctx_st* pinned_context() noexcept;

/// Lets go of all that the pool has of a context. Waits for the pool's frees.
Error detach_pinned(CUctx_st* ending) noexcept;

}  // namespace millpond::cuda
