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

// At most half of the limit is ever live, and each heap keeps wanting what the others have cached.
TEST_F(Stress, ARequestThatFitsIsNotRefusedAmongTagsAndTrims) {
  ASSERT_OK(set_memory_limit(device(), 64 * kMiB));
  const auto churn = [](uint32_t seed) {
    backend().enter_thread();
    std::mt19937 random(seed);
    const OwnedStream stream;
    Client client(kRoutes.at(seed), stream);
    for (int round = 0; round < (in_debug_mode() ? 20 : 300); ++round) {
      const TagScope scope(std::array<const char*, 3>{nullptr, "one", "two"}.at(random() % 3));
      Block block = client.take(1 + random() % (8 * kMiB));
      backend().fill(stream, block.data(), 1, 1);
      client.give_back(block);
      EXPECT_OK(random() % 50 == 0 ? trim(device()) : Error::Ok);
    }
  };
  std::array<std::jthread, 3> threads;
  for (uint32_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::jthread(churn, seed);
  }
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
