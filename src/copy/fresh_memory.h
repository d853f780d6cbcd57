#pragma once

#include "core/range.h"

namespace millpond::copy {

/// For host memory that is about to be overwritten whole. If it has never been touched, the workers
/// fault it in as huge pages, which are many times faster to get and later to free. It changes no
/// byte, and where the system has no such pages it does nothing.
void fault_in_if_fresh(Range range) noexcept;

}  // namespace millpond::copy
