#pragma once

#include <millpond/device.h>
#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bindings/module.h"

namespace millpond::python {

/// Memory as a dense array, with a share in whatever keeps it valid. It is all that the exports
/// need, so any owner of memory gets them by handing a region to `millpond.BufferView`.
struct Region {
  /// A run of bytes. The owner's last share may go on any thread, with or without the GIL.
  static Region of_bytes(std::shared_ptr<const void> owner, void* data, size_t size, Device device);

  std::shared_ptr<const void> owner;
  void* data = nullptr;
  size_t size = 0;
  /// The CPU, for all that the host can address.
  Device device;
  nb::dlpack::dtype dtype;
  /// Of the buffer protocol; empty for a type that it lacks.
  std::string format;
  std::vector<int64_t> shape;
  /// In bytes.
  std::vector<int64_t> strides;
  bool read_only = false;
};

}  // namespace millpond::python
