#pragma once

#include <cstdint>

#include "formats/trace.h"

namespace millpond::bench {

/// The same calls, with each distinct size multiplied by a random factor of its own from 0.8 to 1,
/// as when a model meets inputs of a new shape. The result depends only on the arguments.
formats::Trace scale_sizes(const formats::Trace& trace, uint64_t seed);

}  // namespace millpond::bench
