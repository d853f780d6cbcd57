#pragma once

#include <millpond/device.h>

#include <optional>
#include <string>
#include <string_view>

namespace millpond::cli {

/// "cpu" or "cuda:N".
std::string device_name(Device device);

/// Reads those names in any letter case, and "cuda" as "cuda:0". The device need not exist.
std::optional<Device> parse_device(std::string_view name);

}  // namespace millpond::cli
