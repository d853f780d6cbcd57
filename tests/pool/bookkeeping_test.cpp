#include <array>
#include <random>

#include "paper_device.h"
#include "pool/blocks/size_classes.h"
#include "pool/live_gauge.h"
#include "pool/timeline.h"
#include "support/checks.h"

namespace millpond::pool {
namespace {

TEST(SizeClasses, RoundUpByLittleAndKeepEveryAlignment) {
  for (size_t size = 1; size <= kMaxSlot; ++size) {
    const size_t slot = slot_size_of(size_class_of(size));
    ASSERT_GE(slot, size);
    ASSERT_LE(slot - size, std::max<size_t>(255, size / 8));
    ASSERT_EQ(slot % std::max(kMinAlignment, size & -size), 0U) << size;
  }
}

TEST(LiveGauge, FindsThePeakOfTheSumAndNotTheSumOfPeaks) {
  LiveGauge gauge;
  using Account = LiveGauge::Account;
  std::array<Account, 3> accounts{Account(gauge), Account(gauge), Account(gauge)};
  std::mt19937 random(5);
  size_t sum = 0;
  size_t peak = 0;
  for (int step = 0; step < 50'000; ++step) {
    Account& account = accounts[random() % accounts.size()];
    if (const size_t bytes = random() % 1000; random() % 2 == 0 && bytes <= account.live()) {
      account.refund(bytes);
      sum -= bytes;
    } else {
      account.charge(bytes);
      peak = std::max(peak, sum += bytes);
    }
    if (random() % 500 == 0) {
      gauge.reset_peak();
      peak = sum;
    }
    ASSERT_EQ(gauge.peak(), peak) << "at step " << step;
  }
}

TEST(Timeline, OldEpochsCompleteOnAStreamThatNeverFallsIdle) {
  PaperFences fences;
  fences.reached = 0;
  Timeline timeline(fences);
  std::vector<Epoch> epochs;
  for (int i = 0; i < 20; ++i) {
    epochs.push_back(timeline.stamp());
    ASSERT_OK(timeline.seal(nullptr));
  }
  timeline.poll();
  EXPECT_EQ(timeline.completed(), 0U);
  fences.reached = 2;
  timeline.poll();
  EXPECT_EQ(timeline.completed(), epochs[1]);
  fences.reached = 20;
  timeline.poll();
  EXPECT_TRUE(timeline.is_idle());
}

TEST(Timeline, AFailedRecordIsNoFence) {
  PaperFences fences;
  Timeline timeline(fences);
  const Epoch epoch = timeline.stamp();
  fences.failing = true;
  EXPECT_EQ(timeline.seal(nullptr), Error::Internal);
  timeline.poll();
  EXPECT_LT(timeline.completed(), epoch);
  EXPECT_EQ(timeline.event_for(epoch), nullptr);
}

TEST(Timeline, AnEventThatSomeoneWaitsOnIsNotRecordedAgain) {
  PaperFences fences;
  Timeline timeline(fences);
  const Epoch first = timeline.stamp();
  ASSERT_OK(timeline.seal(nullptr));
  const Event awaited = timeline.event_for(first);
  timeline.poll();
  for (int i = 0; i < 8; ++i) {
    timeline.stamp();
    ASSERT_OK(timeline.seal(nullptr));
  }
  EXPECT_EQ(*static_cast<uint64_t*>(awaited.get()), 1U);
}

}  // namespace
}  // namespace millpond::pool
