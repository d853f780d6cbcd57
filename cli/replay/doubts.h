#pragma once

#include <millpond/device_info.h>

#include <string>
#include <vector>

#include "formats/trace.h"

namespace millpond::cli {

/// After a replay: each reason why its pool may have held more than it would in the program.
std::vector<std::string> doubts_of_replay(const formats::Trace& trace, const DeviceInfo& info);

}  // namespace millpond::cli
