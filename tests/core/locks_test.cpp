#include "core/locks.h"

#include <gtest/gtest.h>

namespace millpond::test {
namespace {

class LockOrderDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!detail::kChecksLocks) {
      GTEST_SKIP() << "only a debug build checks the order";
    }
  }

  Mutex earlier_{LockRank::kStart};
  Mutex later_{LockRank::kLastMutex};
  Mutex also_later_{LockRank::kLastMutex};
};

TEST_F(LockOrderDeathTest, OnlyALaterRankMayBeWaitedFor) {
  {
    const Locked first(earlier_);
    const Locked second(later_);
    EXPECT_TRUE(detail::holds_lock(LockRank::kStart));
  }
  EXPECT_FALSE(detail::holds_lock(LockRank::kStart));
  const Locked held(later_);
  EXPECT_DEATH({ const Locked wrong(earlier_); }, "was taken under");
  EXPECT_DEATH({ const Locked wrong(also_later_); }, "was taken under");
}

TEST_F(LockOrderDeathTest, AConditionTakesItsMutexBackInOrderToo) {
  Condition condition;
  const Locked first(earlier_);
  condition.wait_for(earlier_, std::chrono::microseconds(1));
  const Locked second(later_);
  EXPECT_DEATH(condition.wait_for(earlier_, std::chrono::microseconds(1)), "was taken under");
}

}  // namespace
}  // namespace millpond::test
