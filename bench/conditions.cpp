#include "conditions.h"

#include <millpond/device_info.h>
#include <unistd.h>

#include <fstream>
#include <string_view>
#include <thread>

#include "millpond_contenders.h"
#include "rig.h"

namespace millpond::bench {
namespace {

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "unknown";
}

std::string joined(const std::vector<std::string>& items, const char* if_none) {
  std::string text;
  for (const std::string& item : items) {
    text += (text.empty() ? "" : ", ") + item;
  }
  return items.empty() ? if_none : text;
}

std::vector<std::string> millpond_settings() {
  std::vector<std::string> settings;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::string_view(*variable).starts_with("MILLPOND_")) {
      settings.emplace_back(*variable);
    }
  }
  return settings;
}

}  // namespace

void add_conditions(Report& report, Device device, const std::vector<std::string>& absent) {
  auto& conditions = report.conditions;
  if (device.is_cpu()) {
    conditions.emplace_back("device", "the CPU, where no peer runs; the targets are set for a GPU");
  } else {
    conditions.emplace_back("device", value_of(device_info(device)).name);
    conditions.emplace_back("driver", driver_file_name());
  }
  conditions.emplace_back(
      "cpu", cpu_name() + ", " + std::to_string(std::thread::hardware_concurrency()) + " threads");
  conditions.emplace_back("build", MILLPOND_BENCH_BUILD);
  conditions.emplace_back("settings", joined(millpond_settings(), "default"));
  conditions.emplace_back("absent", joined(absent, "none"));
}

}  // namespace millpond::bench
