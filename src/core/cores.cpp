#include "core/cores.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>

namespace millpond {
namespace {

// Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file; version 1 has two, and -1 for no quota.
size_t quota_in(const std::string& folder, bool version_2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<size_t>((quota - 1) / period + 1) : SIZE_MAX;
}

}  // namespace

cpu_set_t process_affinity() {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(getpid(), sizeof(set), &set);
  return set;
}

size_t quota_cores(const std::string& root) {
  size_t cores = SIZE_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, and version 2 lists no controllers.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool version_2 = controllers.empty();
    if (!version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string mount = root + (version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (;; path.resize(path.rfind('/'))) {
      cores = std::min(cores, quota_in(mount + path, version_2));
      if (path.find('/') == std::string::npos) {
        break;
      }
    }
  }
  return cores;
}

size_t usable_cores() noexcept {
  static std::atomic<size_t> quota{0};
  if (quota.load() == 0) {
    try {
      quota.store(quota_cores());
    } catch (const std::bad_alloc&) {
      return 1;
    }
  }
  const cpu_set_t set = process_affinity();
  return std::clamp(static_cast<size_t>(CPU_COUNT(&set)), size_t{1}, quota.load());
}

}  // namespace millpond
