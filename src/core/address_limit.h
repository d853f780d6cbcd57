#pragma once

// The process's limit on addresses, which `ulimit -v` sets. A reservation counts against it in
// full.

#include <sys/resource.h>

#include <cstdint>

#include "core/kernel_figures.h"
#include "core/sizes.h"

namespace millpond {

/// SIZE_MAX if there is none.
inline size_t address_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur;
}

inline size_t address_limit_less(const char* figure) {
  const size_t limit = address_limit();
  return limit == SIZE_MAX ? limit
                           : excess(limit, kernel_bytes("/proc/self/status", figure).value_or(0));
}

/// What is left now, and the least that ever was. SIZE_MAX if there is no limit.
inline size_t addresses_left() { return address_limit_less("VmSize:"); }
inline size_t fewest_addresses_left() { return address_limit_less("VmPeak:"); }

}  // namespace millpond
