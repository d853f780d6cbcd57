#pragma once

#include <millpond/device_allocator.h>

namespace millpond::cpu {

/// Never destroyed.
DeviceAllocator& cpu_allocator() noexcept;

}  // namespace millpond::cpu
