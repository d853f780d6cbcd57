#include <millpond/detail/locks.h>

#include "fake_cuda/driver/calls.h"

// Weak, so that it is the function of whichever form of the library the program has, with nothing
// to install, and null in a program that has none.
namespace millpond::detail {
// NOLINTNEXTLINE(readability-redundant-declaration): adds the attribute.
[[gnu::weak]] bool holds_lock(LockRank rank) noexcept;
}  // namespace millpond::detail

namespace fake_cuda {

void check_library_locks(CallId id) {
  using millpond::detail::LockRank;
  const auto holds = &millpond::detail::holds_lock;
  if (!millpond::detail::kChecksLocks || holds == nullptr) {
    return;
  }
  const std::string_view name = kCallNames[id.index];
  if (holds(LockRank::kStreamCache) || holds(LockRank::kLastSpinLock)) {
    violation_once("lock", kCallNames[id.index].data(), "was called under a spin lock");
  }
  if ((name.starts_with("cuMemcpy") || name.starts_with("cuMemset")) &&
      (holds(LockRank::kDevicePool) || holds(LockRank::kPinnedPool))) {
    violation_once("lock", kCallNames[id.index].data(), "was called under a pool's mutex");
  }
}

}  // namespace fake_cuda
