#pragma once

#include <millpond/device.h>

#include "formats/trace.h"

namespace millpond::cli {

/// Host time for a whole pass over the trace.
struct ReplayTimes {
  double cold_seconds = 0;
  /// The median of the warm passes, which never include verifying.
  double warm_seconds = 0;
};

/// Runs `trace` through the device's pool, with a BoundStream for each of its streams: once cold,
/// then several times warm. `verify` checks the cold pass and one more. Throws CommandError, and
/// leaves nothing allocated either way.
ReplayTimes replay(const formats::Trace& trace, Device device, bool verify);

}  // namespace millpond::cli
