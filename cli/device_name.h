#pragma once

#include <millpond/detail/device_names.h>

namespace millpond::cli {

using detail::device_name;

/// The command has no current device, so "cuda" is "cuda:0".
inline std::optional<Device> parse_device(std::string_view name) {
  return detail::parse_device(name, 0);
}

}  // namespace millpond::cli
