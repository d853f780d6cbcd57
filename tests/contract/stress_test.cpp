#include "contract/contract.h"
#include "contract/traffic.h"

namespace millpond::test {
namespace {

using Stress = Contract;

TEST_F(Stress, ThreadsTradeBlocksWhileTheLimitMoves) {
  const uint64_t before = stats().allocations;
  const uint64_t threads = in_debug_mode() ? 8 : 48;
  const TrafficCounts counts = run_traffic([&](uint64_t started) { return started < threads; });
  EXPECT_GT(counts.allocations, counts.refusals);
  EXPECT_GT(counts.handovers, 0U);
  EXPECT_EQ(stats().allocations - before, counts.allocations);
  EXPECT_LE(stats().peak_reserved_bytes, kTrafficLimit);
}

}  // namespace
}  // namespace millpond::test
