#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>

#include "trace/event.h"

namespace millpond::trace {

/// The system's clock would be half the cost of an event. So events get the processor's ticks, and
/// each list is later spread between two readings of both.
class Clock {
 public:
  struct Reading {
    int64_t tick = ticks();
    int64_t ns = now_ns();
  };

  static int64_t ticks() {
#if defined(__x86_64__)
    return static_cast<int64_t>(__builtin_ia32_rdtsc());
#else
    return now_ns();
#endif
  }

  /// Turns the times of the events since the last call into nanoseconds. They never fall, even if
  /// the cores' ticks disagree.
  void convert(std::span<Event> events, Reading end) {
    const double scale = static_cast<double>(end.ns - start_.ns) /
                         static_cast<double>(std::max<int64_t>(end.tick - start_.tick, 1));
    int64_t tick = start_.tick;
    for (Event& event : events) {
      tick = std::max(tick, std::min(event.time, end.tick));
      const auto since = static_cast<int64_t>(static_cast<double>(tick - start_.tick) * scale);
      event.time = std::min(start_.ns + since, end.ns);
    }
    start_ = end;
  }

  static int64_t now_ns() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

 private:
  Reading start_;
};

}  // namespace millpond::trace
