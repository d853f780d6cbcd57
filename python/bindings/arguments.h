#pragma once

// Python values as the library's. Each failure raises an exception that starts with `what`.

#include <millpond/device.h>
#include <millpond/device_allocator.h>
#include <millpond/stream.h>

#include <cstddef>
#include <cstdint>

#include "bindings/module.h"

namespace millpond::python {

/// Anything with `__index__`, from `least` to `most`.
int64_t to_integer(nb::handle value, const char* what, int64_t least = 0, int64_t most = INT64_MAX);

double to_real(nb::handle value, const char* what);

/// A number of bytes, or a text such as "2GiB".
size_t to_size(nb::handle value, const char* what);

/// What `detail::parse_device` reads, or an object that prints so.
Device parse_device(nb::handle name, DeviceIndex unnumbered);

/// The same for a device that must exist, where "cuda" is the thread's current one.
Device to_device(nb::handle name);

nb::str device_name(Device device);

/// The allocator in force, or `NotFoundError` with the reason why there is none.
DeviceAllocator& allocator_for(DeviceType type);

/// 0 is the legacy default stream.
inline Stream to_stream(uintptr_t handle) { return reinterpret_cast<CUstream_st*>(handle); }

}  // namespace millpond::python
