#pragma once

// The names of devices, as the library's variables, the command and Python spell them. These calls
// use no device, so the one that is named need not exist, and they never block.

#include <millpond/detail/export.h>
#include <millpond/device.h>

#include <optional>
#include <string>
#include <string_view>

namespace millpond::detail {

/// Reads "cpu", "cpu:0", "cuda" or "cuda:N", in any letter case and whatever spaces it has. "cuda"
/// gets the index `unnumbered`. Throws std::bad_alloc.
MILLPOND_API std::optional<Device> parse_device(std::string_view name, DeviceIndex unnumbered);

/// "cpu" or "cuda:N", for a device of a real type. Throws std::bad_alloc.
MILLPOND_API std::string device_name(Device device);

}  // namespace millpond::detail
