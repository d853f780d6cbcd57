#pragma once

#include <atomic>

#include "core/locks.h"

namespace millpond::backend {

/// The captures that frameworks have announced. Any stream of any device may join one, so they
/// count for the whole process.
struct Announcements {
  /// Held to change the count, and from a look at it to a device-wide event.
  Mutex mutex{LockRank::kAnnouncements};
  std::atomic<int> count{0};
};

inline constinit Announcements announcements;

}  // namespace millpond::backend
