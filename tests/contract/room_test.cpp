// Blocks, tags and buffers under one limit and one set of figures.

#include "contract/contract.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

using OneBudget = VirtualContract;

TEST_F(OneBudget, FiguresAddUpAndPeaksAreExact) {
  const uint64_t allocations = stats().allocations;
  ASSERT_OK(set_memory_limit(device(), kGiB));
  Block plain(2 * kMiB);
  Block weights = tagged(kWeights, 4 * kMiB);
  GrowableBuffer cache = growable(8 * kMiB, kCache);
  SharedBuffer shared = must_have(SharedBuffer::create(16 * kMiB, device()));
  EXPECT_EQ(stats().live_bytes, 30 * kMiB);
  EXPECT_EQ(stats().allocations, allocations + 2);
  EXPECT_EQ(stats(kWeights).live_bytes, 4 * kMiB);
  EXPECT_EQ(stats(kCache).live_bytes, 8 * kMiB);
  EXPECT_EQ(stats(kCache).limit_bytes, kGiB);

  // The parts peak at different times, so the peak of the whole is less than the sum of theirs.
  shared = {};
  plain = Block(10 * kMiB);
  ASSERT_OK(sleep_tag(device(), kCache, Contents::Drop));
  (void)tagged(kWeights, 14 * kMiB);
  EXPECT_EQ(stats().peak_live_bytes, 30 * kMiB);
  ASSERT_OK(wake_tag(device(), kCache));
  (void)Block(12 * kMiB);
  EXPECT_EQ(stats().peak_live_bytes, 34 * kMiB);
  EXPECT_EQ(stats(kWeights).peak_live_bytes, 18 * kMiB);
  EXPECT_EQ(stats(kCache).peak_live_bytes, 8 * kMiB);

  ASSERT_OK(cache.resize(kPage));
  ASSERT_OK(sleep_tag(device(), kWeights, Contents::Drop));
  ASSERT_OK(reset_peak_stats(device()));
  EXPECT_EQ(stats().peak_live_bytes, 12 * kMiB);
  EXPECT_EQ(stats().peak_reserved_bytes, stats().reserved_bytes);
  EXPECT_EQ(stats(kCache).peak_live_bytes, kPage);
  EXPECT_EQ(stats(kWeights).peak_live_bytes, 0U);
  ASSERT_OK(wake_tag(device(), kWeights));
  EXPECT_EQ(stats().peak_live_bytes, 16 * kMiB);
  EXPECT_EQ(stats(kWeights).peak_live_bytes, 4 * kMiB);
}

TEST_F(OneBudget, EachKindOfMemoryCanTakeWhatAnyOtherHasFreed) {
  constexpr size_t kBudget = 64 * kMiB;
  constexpr size_t kMost = 48 * kMiB;
  ASSERT_OK(set_memory_limit(device(), kBudget));
  const auto use_block = [&](const char* tag) {
    const TagScope scope(tag);
    delay(stream_);
    use_temporary(stream_, kMost);
  };
  const std::array<std::function<void()>, 5> users = {
      [&] { use_block(nullptr); }, [&] { use_block(kWeights); }, [&] { use_block(kCache); },
      [&] { growable(kMost); }, [&] { must_have(SharedBuffer::create(kMost, device())); }};
  for (const auto& first : users) {
    for (const auto& second : users) {
      first();
      second();
    }
  }
  EXPECT_LE(stats().peak_reserved_bytes, kBudget);
  use_block(kWeights);
  EXPECT_OK(set_memory_limit(device(), 0));
}

TEST_F(OneBudget, WithNoLimitIdlePagesGiveWayToTagsAndBuffers) {
  constexpr size_t kBytes = 512 * kMiB;
  for (const bool as_block : {false, true}) {
    use_temporary(stream_, kBytes);
    backend().synchronize_device();
    const Block block = tagged(kWeights, as_block ? kBytes : 0);
    const GrowableBuffer buffer = growable(as_block ? 0 : kBytes);
    EXPECT_LE(stats().reserved_bytes, kBytes + kBytes / 8);
  }
}

TEST_F(OneBudget, AWakeTakesCachedMemoryAndWithoutRoomLosesNothing) {
  ASSERT_OK(set_memory_limit(device(), 32 * kMiB));
  Block weights = tagged(kWeights, 20 * kMiB);
  weights.fill(stream_);
  EXPECT_EQ(set_memory_limit(device(), 16 * kMiB), Error::InvalidState);
  ASSERT_OK(sleep_tag(device(), kWeights, Contents::Keep));
  Block rival(other_, 20 * kMiB);
  rival.use(other_);
  EXPECT_EQ(wake_tag(device(), kWeights), Error::MemoryAllocationFailed);
  EXPECT_TRUE(mentions(last_error_message(), "out of memory"));
  EXPECT_EQ(stats().asleep_bytes, 20 * kMiB);
  rival.free(other_);
  ASSERT_OK(wake_tag(device(), kWeights));
  weights.check(stream_);
  EXPECT_LE(stats().peak_reserved_bytes, 32 * kMiB);
}

TEST_F(OneBudget, TheHandlerMayPutATagToSleepForAnyKindOfRequest) {
  static constexpr size_t kBytes = 20 * kMiB;
  ASSERT_OK(set_memory_limit(device(), 32 * kMiB));
  Block sleeper = tagged(kCache, kBytes);
  ASSERT_OK(sleep_tag(device(), kCache, Contents::Drop));
  Block victim = tagged(kWeights, kBytes);
  victim.fill(stream_);
  int calls = 0;
  const OutOfMemoryHandler evict = [](const OutOfMemoryReport& report, void* count) {
    ++*static_cast<int*>(count);
    EXPECT_EQ(report.requested_bytes, kBytes);
    EXPECT_EQ(report.stats.live_bytes, kBytes);
    return sleep_tag(report.device, kWeights, Contents::Keep) == Error::Ok;
  };
  ASSERT_OK(set_out_of_memory_handler(device(), evict, &calls));
  const std::array<std::function<void()>, 5> requests = {
      [] { (void)Block(kBytes); }, [] { tagged("awake", kBytes); }, [] { growable(kBytes); },
      [] { must_have(SharedBuffer::create(kBytes, device())); },
      [&] {
        EXPECT_OK(wake_tag(device(), kCache));
        sleeper.free();
      }};
  for (const auto& request : requests) {
    calls = 0;
    request();
    EXPECT_OK(wake_tag(device(), kWeights));
    EXPECT_EQ(calls, 1);
    victim.check(stream_);
  }
}

}  // namespace
}  // namespace millpond::test
