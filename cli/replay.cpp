#include <millpond/detail/untouched_memory.h>
#include <millpond/device_info.h>
#include <millpond/pool.h>

#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "cli/command_error.h"
#include "cli/commands.h"
#include "cli/device_name.h"
#include "cli/input.h"
#include "cli/replay/doubts.h"
#include "cli/replay/replayer.h"
#include "core/sizes.h"
#include "formats/trace.h"

namespace millpond::cli {
namespace {

formats::Trace load_trace(const std::string& path, const std::string& device) {
  try {
    formats::Trace trace = formats::parse_trace(read_input(path), {device});
    print_warnings(path, trace.warnings);
    return trace;
  } catch (const formats::InputError& error) {
    throw CommandError(ExitStatus::BadInput, input_name(path) + ": " + error.what());
  }
}

Device default_device() {
  if (device_count(DeviceType::CUDA) > 0) {
    std::cerr << "millpond: using cuda:0, the first GPU\n";
    return DeviceType::CUDA;
  }
  std::cerr << "millpond: using cpu, as there is no GPU: " << last_error_message() << '\n';
  return DeviceType::CPU;
}

std::string readable(size_t bytes) { return SizeText(bytes).c_str(); }

std::string by_pass(const std::vector<uint64_t>& counts) {
  std::string text;
  for (const uint64_t count : counts) {
    text += (text.empty() ? "" : ", ") + std::to_string(count);
  }
  return text + " by pass";
}

}  // namespace

Output run_replay(const ReplayOptions& options) {
  const formats::Trace trace = load_trace(options.trace_path, options.trace_device);
  const Device device = options.device ? *options.device : default_device();
  if (device.is_cpu() && !options.verify && std::getenv("MILLPOND_DEBUG") == nullptr) {
    detail::allow_untouched_memory(trace.peak_live_bytes);
  }
  const DeviceInfo info = require(device_info(device));
  if (options.limit_bytes) {
    require(set_memory_limit(device, *options.limit_bytes));
  }

  const ReplayCosts costs = replay(trace, device, options.verify);
  std::vector<std::string> warnings = doubts_of_replay(info);
  print_warnings(options.trace_path, warnings);
  warnings.insert(warnings.begin(), trace.warnings.begin(), trace.warnings.end());
  const size_t reserved = require(pool_stats(device)).peak_reserved_bytes;
  const double ns_per_pair = costs.warm_seconds * 1e9 / static_cast<double>(trace.allocations);

  std::ostringstream text;
  text << std::fixed << "device           " << device_name(device) << " (" << info.name << ")\n";
  text << "allocations      " << trace.allocations << " on " << trace.stream_count
       << (trace.stream_count == 1 ? " stream\n" : " streams\n");
  text << "peak live        " << readable(trace.peak_live_bytes) << '\n';
  text << "peak reserved    " << readable(reserved) << '\n';
  nlohmann::ordered_json reserved_per_live;
  if (trace.peak_live_bytes > 0) {
    const double ratio = static_cast<double>(reserved) / static_cast<double>(trace.peak_live_bytes);
    reserved_per_live = ratio;
    text << "reserved / live  " << std::setprecision(3) << ratio << '\n';
  }
  text << std::setprecision(1) << "cold pass        " << costs.cold_seconds * 1e3
       << (options.verify ? " ms, with verifying\n" : " ms\n");
  text << "warm passes      " << ns_per_pair << " ns per allocate + free\n";
  text << "calls for pages  " << by_pass(costs.memory_calls)
       << (costs.memory_calls.back() != 0 ? "; the pool has not settled\n" : "\n");
  text << "calls for events " << by_pass(costs.fence_calls) << '\n';
  if (options.verify) {
    text << "verified         both ends of every block were intact at its free\n";
  }
  return {text.str(),
          {{"device", device_name(device)},
           {"allocations", trace.allocations},
           {"peak_live_bytes", trace.peak_live_bytes},
           {"peak_reserved_bytes", reserved},
           {"reserved_per_live", reserved_per_live},
           {"cold_seconds", costs.cold_seconds},
           {"ns_per_pair", ns_per_pair},
           {"memory_calls", costs.memory_calls},
           {"fence_calls", costs.fence_calls},
           {"verified", options.verify},
           {"warnings", warnings}}};
}

}  // namespace millpond::cli
