#pragma once

#include <cstddef>
#include <cstdint>

namespace millpond {

enum class DeviceType : int8_t { CPU = 0, CUDA = 1 };

inline constexpr size_t kNumDeviceTypes = 2;

/// A device's number among those of its type. -1 is the calling thread's current device; the CPU
/// has index 0 only.
using DeviceIndex = int32_t;

/// Names one device. A plain value: the calls that take it check that the device exists.
class Device final {
 public:
  constexpr Device() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a type alone names its first device.
  constexpr Device(DeviceType type, DeviceIndex index = 0) : type_(type), index_(index) {}

  [[nodiscard]] constexpr DeviceType type() const { return type_; }
  [[nodiscard]] constexpr DeviceIndex index() const { return index_; }
  [[nodiscard]] constexpr bool is_cpu() const { return type_ == DeviceType::CPU; }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  DeviceType type_ = DeviceType::CPU;
  DeviceIndex index_ = 0;
};

}  // namespace millpond
