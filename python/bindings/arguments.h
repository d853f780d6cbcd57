#pragma once

// Python values as the library's. Each failure raises an exception that starts with `what`.

#include <millpond/device.h>

#include <cstddef>
#include <cstdint>

#include "bindings/module.h"

namespace millpond::python {

/// Anything with `__index__`, from `least` to `most`.
int64_t to_integer(nb::handle value, const char* what, int64_t least = 0, int64_t most = INT64_MAX);

double to_real(nb::handle value, const char* what);

/// A number of bytes, or a text such as "2GiB".
size_t to_size(nb::handle value, const char* what);

/// "cpu", "cuda" or "cuda:1", or an object that prints so. "cuda" gets the index `unnumbered`.
Device parse_device(nb::handle name, DeviceIndex unnumbered);

/// The same for a device that must exist, where "cuda" is the thread's current one.
Device to_device(nb::handle name);

nb::str device_name(Device device);

}  // namespace millpond::python
