#pragma once

#include <cstdint>

namespace millpond::model {

/// Makes this thread's `nth` call to `operator new` from now fail, not counting the fake driver's.
/// 0 cancels. Returns what was left of the earlier count: 0 if that call has failed.
uint64_t fail_host_allocation(uint64_t nth);

}  // namespace millpond::model
