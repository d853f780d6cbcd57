#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace millpond::test {

struct TrafficCounts {
  uint64_t allocations = 0;
  /// Requests that the limit turned down.
  uint64_t refusals = 0;
  /// Those of them that came while all threads together wanted at most 3/4 of the lowest limit.
  uint64_t early_refusals = 0;
  /// Blocks that were freed by a thread other than their own.
  uint64_t handovers = 0;
  uint64_t threads = 0;
  uint64_t limit_changes = 0;
};

inline constexpr size_t kTrafficLimit = size_t{96} << 20;

/// Keeps eight short-lived threads at a time allocating under a tight limit, by every route. Each
/// block is written and then checked, often on another stream or thread. Meanwhile the caller's
/// thread trims and moves the limit. `go_on` is asked before each thread starts, from several
/// threads at once, with the number started so far.
TrafficCounts run_traffic(const std::function<bool(uint64_t)>& go_on);

void expect_few_refusals(const TrafficCounts& counts);

}  // namespace millpond::test
