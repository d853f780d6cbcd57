// Linked into a program with each form of the library, as the fake driver must find both.

#include <gtest/gtest.h>
#include <millpond/detail/locks.h>

#include "fake_cuda/fake_cuda.h"
#include "support/cuda_backend.h"

namespace millpond::test {
namespace {

using detail::Locked;
using detail::LockRank;
using detail::Mutex;

class LockCheck : public testing::Test {
 protected:
  void SetUp() override {
    if (!detail::kChecksLocks) {
      GTEST_SKIP() << "this build does not check locks";
    }
    backend().enter_thread();
  }

  /// What the driver says of a query, a copy and a fill under a lock of this rank.
  static std::string faults_under(LockRank rank) {
    CUdeviceptr block = 0;
    EXPECT_CUDA(cuMemAlloc(&block, 2));
    {
      Mutex mutex(rank);
      const Locked locked(mutex);
      EXPECT_CUDA(cuStreamQuery(nullptr));
      EXPECT_CUDA(cuMemcpyAsync(block, block + 1, 1, nullptr));
      EXPECT_CUDA(cuMemsetD8Async(block, 0, 1, nullptr));
    }
    backend().synchronize_device();
    EXPECT_CUDA(cuMemFree(block));
    return backend().take_faults();
  }
};

TEST_F(LockCheck, AnyDriverCallUnderASpinLockIsAViolation) {
  for (const LockRank rank : {LockRank::kStreamCache, LockRank::kLastSpinLock}) {
    EXPECT_EQ(faults_under(rank),
              "lock: cuStreamQuery was called under a spin lock\n"
              "lock: cuMemcpyAsync was called under a spin lock\n"
              "lock: cuMemsetD8Async was called under a spin lock\n");
  }
}

TEST_F(LockCheck, ACopyOrFillUnderAPoolsMutexIsAViolation) {
  for (const LockRank rank : {LockRank::kDevicePool, LockRank::kPinnedPool}) {
    EXPECT_EQ(faults_under(rank),
              "lock: cuMemcpyAsync was called under a pool's mutex\n"
              "lock: cuMemsetD8Async was called under a pool's mutex\n");
  }
  EXPECT_EQ(faults_under(LockRank::kLastMutex), "");
}

void take_both(LockRank first, LockRank second) {
  Mutex outer(first);
  Mutex inner(second);
  const Locked outer_locked(outer);
  const Locked inner_locked(inner);
}

TEST_F(LockCheck, ALockTakenOutOfRankAborts) {
  // Earlier tests have left threads running.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  take_both(LockRank::kDevicePool, LockRank::kStreamCache);
  EXPECT_DEATH(take_both(LockRank::kStreamCache, LockRank::kDevicePool), "was taken under one");
  EXPECT_DEATH(take_both(LockRank::kStreamCache, LockRank::kStreamCache), "was taken under one");
}

}  // namespace
}  // namespace millpond::test
