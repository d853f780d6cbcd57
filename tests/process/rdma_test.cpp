#include "support/child_process.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

constexpr const char* kNoRdma = "the device has no RDMA";

/// Runs `body` in a new process, as RDMA is for good.
void with_rdma(const std::string& variables, void (*body)()) {
  if (is_child()) {
    if (enable_rdma(device()) == Error::NotSupported) {
      std::fputs(kNoRdma, stdout);
    } else {
      body();
    }
    return;
  }
  const ChildOutcome outcome = rerun(variables);
  if (outcome.output == kNoRdma) {
    GTEST_SKIP() << kNoRdma;
  }
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.output, "");
}

void expect_pages_stay() {
  constexpr size_t kLimit = 64 * kMiB;
  const OwnedStream stream;
  ASSERT_OK(set_memory_limit(device(), kLimit));
  std::vector<Block> blocks = exhaust(stream, 4 * kMiB);
  for (size_t index = 0; index < blocks.size(); index += 2) {
    blocks[index].free(stream);
  }
  // Each of these would be served by moving the idle pages, or by giving them back.
  const PoolStats before = stats();
  EXPECT_EQ(allocator().allocate(16 * kMiB, 0).error(), Error::MemoryAllocationFailed);
  EXPECT_EQ(stats().memory_calls, before.memory_calls);
  GrowableBuffer buffer = growable(0, kWeights);
  EXPECT_EQ(buffer.resize(16 * kMiB), Error::MemoryAllocationFailed);
  EXPECT_EQ(sleep_tag(device(), kWeights, Contents::Drop), Error::NotSupported);
  EXPECT_EQ(stats().reserved_bytes, before.reserved_bytes);

  EXPECT_OK(trim(device()));
  EXPECT_EQ(stats().reserved_bytes, before.live_bytes);
  EXPECT_OK(buffer.resize(16 * kMiB));
  EXPECT_OK(enable_rdma(device()));
  for (const Block& block : blocks) {
    block.check(stream);
  }
  EXPECT_EQ(backend().take_faults(), "");
}

TEST(Rdma, PagesNeverMoveOrSleepAndGoBackOnlyWhenAsked) { with_rdma("", expect_pages_stay); }

TEST(Rdma, TheSameHoldsWithTheVariable) { with_rdma("MILLPOND_RDMA=1", expect_pages_stay); }

TEST(Rdma, NeedsAPoolWithNoLiveBlock) {
  if (!continues_in_child()) {
    return;
  }
  for (const char* tag : {kWeights, static_cast<const char*>(nullptr)}) {
    const Block block = tagged(tag, 500);
    EXPECT_EQ(enable_rdma(device()), Error::InvalidState);
  }
  {
    const Block block = tagged(kWeights, 500);
    ASSERT_OK(sleep_tag(device(), kWeights, Contents::Drop));
    EXPECT_EQ(enable_rdma(device()), Error::InvalidState);
    ASSERT_OK(wake_tag(device(), kWeights));
  }
  EXPECT_NE(enable_rdma(device()), Error::InvalidState);
}

}  // namespace
}  // namespace millpond::test
