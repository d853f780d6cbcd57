#pragma once

#include <string>

#include "formats/trace.h"

namespace millpond::formats {

/// Reads the decoded text that RMM's `logging_resource_adaptor` writes. Throws InputError.
Trace parse_rmm_log(std::string text, TraceDetails* details);

}  // namespace millpond::formats
