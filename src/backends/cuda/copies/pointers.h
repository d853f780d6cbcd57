#pragma once

#include <cstdint>

#include "backends/cuda/cuda_device.h"

namespace millpond::cuda {

enum class Memory : uint8_t {
  /// Not yet asked of the driver.
  kUnknown,
  /// Or only partly pinned.
  kPageable,
  kPinned,
  /// Wholly inside one allocation on the copy's own device, so that a kernel may touch it.
  kOwnDevice,
  kOtherDevice,
};

/// The GPU of some device memory.
Result<DeviceIndex> device_of(const void* pointer);

/// Finds what the ranges of a copy are, and checks those in a pool against their blocks.
class RangeChecker {
 public:
  explicit RangeChecker(CudaDevice& device) : device_(device) {}

  /// Makes no driver call: kUnknown for a range that no pool has.
  Result<Memory> check(const void* pointer, size_t size, bool writes) const;

  /// Asks the driver if `known` is kUnknown. The device's context is current.
  Result<Memory> resolve(const void* pointer, size_t size, Memory known);

 private:
  CudaDevice& device_;
  /// The device allocation last found, as the copies of a batch often share one.
  Range last_allocation_;
};

}  // namespace millpond::cuda
