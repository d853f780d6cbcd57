#include <millpond/device_info.h>

#include <iostream>
#include <sstream>
#include <vector>

#include "cli/command_error.h"
#include "cli/commands.h"
#include "cli/device_name.h"
#include "core/sizes.h"

namespace millpond::cli {

Output run_info() {
  std::vector<Device> devices{DeviceType::CPU};
  const DeviceIndex gpus = device_count(DeviceType::CUDA);
  if (gpus == 0) {
    std::cerr << "millpond: no GPU: " << last_error_message() << '\n';
  }
  for (DeviceIndex index = 0; index < gpus; ++index) {
    devices.emplace_back(DeviceType::CUDA, index);
  }

  std::ostringstream text;
  auto list = nlohmann::ordered_json::array();
  for (const Device device : devices) {
    const DeviceInfo info = require(device_info(device));
    text << device_name(device) << " (" << info.name << ")\n"
         << "  memory          " << SizeText(info.free_bytes).c_str() << " free of "
         << SizeText(info.total_bytes).c_str() << '\n'
         << "  virtual memory  " << (info.virtual_memory ? "yes, idle pages can move" : "no: ")
         << info.fallback_reason << '\n';
    list.push_back({{"device", device_name(device)},
                    {"name", info.name},
                    {"total_bytes", info.total_bytes},
                    {"free_bytes", info.free_bytes},
                    {"virtual_memory", info.virtual_memory},
                    {"fallback_reason", info.fallback_reason}});
  }
  return {text.str(), {{"devices", list}}};
}

}  // namespace millpond::cli
