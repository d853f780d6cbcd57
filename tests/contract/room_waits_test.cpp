// A request that fits is served, whatever another thread is giving back at the time.

#include "contract/contract.h"
#include "support/cuda_backend.h"
#include "support/held_call.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

constexpr size_t kLimit = 256 * kMiB;
constexpr size_t kRequest = 128 * kMiB;

class HeldRoom : public VirtualContract {
 protected:
  void SetUp() override {
    VirtualContract::SetUp();
    ASSERT_OK(set_memory_limit(device(), kLimit));
  }

  /// The request may wait for the held thread.
  static void expect_room_beside(HeldCall& held) {
    ASSERT_TRUE(held.is_held());
    (void)held.lets_through([] { const Block block(kRequest); }, std::chrono::milliseconds(300));
    held.finish();
  }

  static void sleep() { EXPECT_OK(sleep_tag(device(), kWeights, Contents::Keep)); }
};

TEST_F(HeldRoom, TheIdlePagesOfATagThatIsFallingAsleepMakeRoom) {
  const Block kept = tagged(kWeights, kPage);
  tagged(kWeights, 200 * kMiB).free();
  HeldCall held("cuMemcpyAsync", 1, sleep);
  expect_room_beside(held);
  EXPECT_OK(wake_tag(device(), kWeights));
}

TEST_F(HeldRoom, ThePagesThatASleepIsTakingAwayMakeRoom) {
  const Block kept = tagged(kWeights, 200 * kMiB);
  HeldCall held("cuMemUnmap", 1, sleep);
  EXPECT_EQ(stats().live_bytes, 0U);
  expect_room_beside(held);
  EXPECT_OK(wake_tag(device(), kWeights));
}

TEST_F(HeldRoom, ThePagesOfAWakeThatFailsMakeRoom) {
  ASSERT_OK(set_memory_limit(device(), kNoLimit));
  const Block kept = tagged(kWeights, kGiB);
  ASSERT_OK(sleep_tag(device(), kWeights, Contents::Drop));
  Block filler(driver_free_bytes() - kGiB / 2 - kRequest / 2);
  HeldCall held("cuMemUnmap", 1,
                [] { EXPECT_EQ(wake_tag(device(), kWeights), Error::MemoryAllocationFailed); });
  expect_room_beside(held);
  filler.free();
  EXPECT_OK(wake_tag(device(), kWeights));
}

TEST_F(HeldRoom, ATrimThatEndsJustAfterAFailedTryMakesRoom) {
  tagged(kWeights, 200 * kMiB).free();
  BoundStream legacy = bind(CU_STREAM_LEGACY);
  // With no context, the thread pushes one for each try and pops it afterwards.
  HeldCall held("cuCtxPopCurrent", 1, [&] {
    EXPECT_CUDA(cu().ctx_set_current(nullptr));
    const Block block(legacy, kRequest);
  });
  ASSERT_TRUE(held.lets_through([] { EXPECT_OK(trim(device())); }));
}

}  // namespace
}  // namespace millpond::test
