#pragma once

#include "cell.h"

namespace millpond::bench {

/// Has four processes map one buffer of `bytes` and check it. Forks, so the driver must be closed.
Figures measure_sharing(Device device, size_t bytes);

}  // namespace millpond::bench
