#include "contract/contract.h"

namespace millpond::test {
namespace {

constexpr size_t kLargestPage = 32 * kMiB;

using Statistics = Contract;

TEST_F(Statistics, RoundingAddsAtMost255BytesOrAnEighth) {
  for (size_t base = 1; base < 40 * kMiB; base += base / 3 + 1) {
    for (const size_t bytes : {base, round_up(base, 256) + 1}) {
      Block block(stream_, bytes);
      const size_t live = stats().live_bytes;
      EXPECT_GE(live, bytes);
      EXPECT_LE(live, bytes + std::max<size_t>(255, bytes / 8));
      block.free(stream_);
    }
  }
}

TEST_F(Statistics, CountsAndPeaksFollowTheBlocks) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    ASSERT_OK(reset_peak_stats(device()));
    const PoolStats before = stats();
    Block first = client.take(bytes);
    const size_t one = stats().live_bytes;
    Block second = client.take(bytes);
    client.give_back(second);

    const PoolStats after = stats();
    EXPECT_EQ(after.allocations, before.allocations + 2);
    EXPECT_EQ(after.live_bytes, one);
    EXPECT_EQ(after.peak_live_bytes, 2 * one);
    EXPECT_GE(after.peak_reserved_bytes, 2 * one);

    ASSERT_OK(trim(device()));
    ASSERT_OK(reset_peak_stats(device()));
    EXPECT_EQ(stats().peak_live_bytes, one);
    EXPECT_EQ(stats().peak_reserved_bytes, stats().reserved_bytes);
  });
}

TEST_F(Statistics, ThePeakIsOfAllStreamsAtOnce) {
  use_temporary(stream_, 4 * kMiB);
  use_temporary(other_, 4 * kMiB);
  EXPECT_EQ(stats().peak_live_bytes, 4 * kMiB);
  const Block first(stream_, 4 * kMiB);
  const Block second(other_, 2 * kMiB);
  EXPECT_EQ(stats().peak_live_bytes, 6 * kMiB);
}

using Trim = PooledContract;

TEST_F(Trim, GivesBackEverythingThatWasFreed) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    Block block = client.take(bytes);
    delay(stream_);
    block.use(stream_);
    client.give_back(block);
    const PoolStats before = stats();
    EXPECT_GT(before.reserved_bytes, 0U);
    EXPECT_OK(trim(device()));
    EXPECT_EQ(stats().reserved_bytes, 0U);
    EXPECT_GT(stats().memory_calls, before.memory_calls);
  });
}

TEST_F(Trim, OneSmallBlockAfterAHighPeakKeepsOnePage) {
  const size_t free_at_first = device_info(device())->free_bytes;
  const size_t peak = device().is_cpu() ? kGiB : std::min(8 * kGiB, free_at_first / 2);
  std::vector<Block> blocks(peak / (16 * kMiB));
  Block kept;
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] = Block(stream_, 16 * kMiB);
    if (i == blocks.size() / 2) {
      kept = Block(stream_, 512);
      kept.fill(stream_);
    }
  }
  // The system's free figure moves with other processes, and a GPU's with its page tables.
  const auto expect_the_driver_to_agree = [&] {
    if (!device().is_cpu()) {
      const size_t taken = excess(free_at_first, device_info(device())->free_bytes);
      EXPECT_NEAR(static_cast<double>(taken), static_cast<double>(stats().reserved_bytes),
                  8.0 * kMiB);
    }
  };
  expect_the_driver_to_agree();
  blocks.clear();
  ASSERT_OK(trim(device()));
  EXPECT_LE(stats().reserved_bytes, kLargestPage);
  expect_the_driver_to_agree();
  kept.check(stream_);
}

}  // namespace
}  // namespace millpond::test
