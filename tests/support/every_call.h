#pragma once

#include <millpond/device.h>
#include <millpond/stream.h>

namespace millpond::test {

/// Calls each entry point for a CUDA device, on fast, slow and failing paths, and checks the
/// results. It makes no CUDA call of its own, so any change to CUDA's state is the library's.
void make_every_call(DeviceIndex index, Stream stream);

}  // namespace millpond::test
