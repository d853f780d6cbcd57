#pragma once

#include <sched.h>

#include <cstddef>
#include <string>

namespace millpond {

/// The processors that the process may run on, whatever the calling thread is held to.
cpu_set_t process_affinity();

/// The cores that the CPU quota of the process's cgroup and its ancestors amounts to, rounded up;
/// SIZE_MAX if there is none. `root` is put before /proc and /sys. Throws std::bad_alloc.
size_t quota_cores(const std::string& root = "");

/// How many threads can really run at once: at least 1. The quota is read only once.
size_t usable_cores() noexcept;

}  // namespace millpond
