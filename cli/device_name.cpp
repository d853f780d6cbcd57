#include "cli/device_name.h"

#include <charconv>

#include "formats/text_file.h"

namespace millpond::cli {

std::string device_name(Device device) {
  return device.is_cpu() ? "cpu" : "cuda:" + std::to_string(device.index());
}

std::optional<Device> parse_device(std::string_view name) {
  const size_t colon = name.find(':');
  DeviceIndex index = 0;
  if (colon != std::string_view::npos) {
    const char* const last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + colon + 1, last, index);
    if (error != std::errc{} || end != last || index < 0) {
      return std::nullopt;
    }
  }
  const std::string_view type = name.substr(0, colon);
  if (formats::spells(type, "cuda")) {
    return Device(DeviceType::CUDA, index);
  }
  if (formats::spells(type, "cpu") && index == 0) {
    return Device(DeviceType::CPU);
  }
  return std::nullopt;
}

}  // namespace millpond::cli
