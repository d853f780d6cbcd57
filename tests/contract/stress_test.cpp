#include <thread>

#include "contract/contract.h"
#include "contract/traffic.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

using Stress = Contract;

TEST_F(Stress, ThreadsTradeBlocksWhileTheLimitMoves) {
  const uint64_t before = stats().allocations;
  const uint64_t threads = in_debug_mode() ? 8 : 48;
  const TrafficCounts counts = run_traffic([&](uint64_t started) { return started < threads; });
  expect_few_refusals(counts);
  EXPECT_GT(counts.handovers, 0U);
  EXPECT_EQ(stats().allocations - before, counts.allocations);
  EXPECT_LE(stats().peak_reserved_bytes, kTrafficLimit);
}

// There are more callers than rings, and one of them keeps taking the rings away.
TEST_F(Stress, CopiesFromManyThreadsAtOnceAreExact) {
  const auto copy_a_lot = [](uint32_t seed) {
    backend().enter_thread();
    std::mt19937 random(seed);
    const OwnedStream stream;
    for (int round = 0; round < 3; ++round) {
      expect_round_trip(kMiB + random() % (2 * kMiB), {}, random());
      expect_round_trip(random_size(random, 4 * kMiB), stream, random());
      expect_batch_round_trip(1 + random() % 300, random_size(random, 4 * kKiB), random());
      if (seed == 0) {
        EXPECT_OK(trim(device()));
      }
    }
  };
  std::array<std::thread, 6> threads;
  for (uint32_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::thread(copy_a_lot, seed);
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
}

}  // namespace
}  // namespace millpond::test
