#include <millpond/detail/device_names.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace millpond::detail {
namespace {

/// In the order of DeviceType.
constexpr std::array kTypeNames{std::string_view("cpu"), std::string_view("cuda")};
static_assert(kTypeNames.size() == kNumDeviceTypes);

// Not the C library's tests, which follow the locale.
std::string lower_case_without_spaces(std::string_view text) {
  std::string plain;
  for (const char letter : text) {
    if (std::string_view(" \t\n\v\f\r").find(letter) == std::string_view::npos) {
      plain += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
  }
  return plain;
}

std::optional<DeviceIndex> parse_index(std::string_view text) {
  DeviceIndex index = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, index);
  return error == std::errc{} && end == last && index >= 0 ? std::optional(index) : std::nullopt;
}

}  // namespace

std::optional<Device> parse_device(std::string_view name, DeviceIndex unnumbered) {
  const std::string plain = lower_case_without_spaces(name);
  const std::string_view text = plain;
  const size_t colon = text.find(':');
  const auto* const known = std::find(kTypeNames.begin(), kTypeNames.end(), text.substr(0, colon));
  if (known == kTypeNames.end()) {
    return std::nullopt;
  }
  const auto type = static_cast<DeviceType>(known - kTypeNames.begin());
  if (colon == std::string_view::npos) {
    return Device(type, type == DeviceType::CPU ? 0 : unnumbered);
  }
  const std::optional<DeviceIndex> index = parse_index(text.substr(colon + 1));
  if (!index || (type == DeviceType::CPU && *index != 0)) {
    return std::nullopt;
  }
  return Device(type, *index);
}

std::string device_name(Device device) {
  const std::string type(kTypeNames[static_cast<uint8_t>(device.type())]);
  return device.is_cpu() ? type : type + ":" + std::to_string(device.index());
}

}  // namespace millpond::detail
