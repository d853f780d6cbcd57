#pragma once

// PYTORCH_CUDA_ALLOC_CONF, and the same settings when they are made later.

#include "block.h"

namespace millpond::torch {

/// Warns once of each that has no effect here, from now on too.
void watch_settings();

/// Applies those that do to a device, at its first use.
void apply_settings(c10::DeviceIndex device);

/// As a share of the device, of which 1 is no limit.
void set_limit(c10::DeviceIndex device, double fraction);

}  // namespace millpond::torch
