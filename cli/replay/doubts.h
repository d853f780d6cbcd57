#pragma once

#include <millpond/device_info.h>

#include <string>
#include <vector>

namespace millpond::cli {

/// After a replay: each reason why its pool may have held more than it would in the program.
std::vector<std::string> doubts_of_replay(const DeviceInfo& info);

}  // namespace millpond::cli
