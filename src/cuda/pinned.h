#pragma once

#include "pool/pool.h"

namespace millpond::cuda {

/// The pool of pinned host memory, which serves every device. Made at first use, never destroyed.
Result<pool::Pool*> pinned_pool() noexcept;

/// The same, or null if it has not been started.
pool::Pool* started_pinned_pool() noexcept;

}  // namespace millpond::cuda
