// Tags and buffers with what only CUDA has: graphs, pinned memory and the driver's own figures.

#include "contract/contract.h"
#include "support/graphs.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

using ServingGraphs = VirtualContract;
using SleepOnCuda = VirtualContract;

TEST_F(ServingGraphs, ReplayAfterSleepGrowthAndShrinking) {
  Block weights = tagged(kWeights, 5 * kMiB);
  weights.fill(stream_);
  GrowableBuffer cache = growable(kPage, kCache);
  const Executable graph = instantiate(capture(stream_, [&] {
    const TagScope scope(kCache);
    weights.check(stream_);
    backend().fill(stream_, cache.data(), kPage, 5);
    use_forked_temporaries(stream_, other_);
  }));
  const size_t graph_bytes = stats(kCache).graph_bytes;
  EXPECT_GT(graph_bytes, 0U);

  for (const size_t size : {50 * kMiB, kPage}) {
    replay(graph, stream_);
    ASSERT_OK(sleep_tag(device(), kWeights, Contents::Keep));
    ASSERT_OK(sleep_tag(device(), kCache, Contents::Drop));
    EXPECT_EQ(stats(kCache).reserved_bytes, 0U);
    EXPECT_EQ(stats(kCache).asleep_bytes, cache.size() + graph_bytes);
    ASSERT_OK(wake_tag(device(), kCache));
    ASSERT_OK(wake_tag(device(), kWeights));
    ASSERT_OK(cache.resize(size));
    {
      const TagScope scope(kCache);
      replay_among_bystanders(graph);
    }
    backend().check(stream_, cache.data(), kPage, 5);
  }
}

TEST_F(ServingGraphs, WhatIsLegalDuringACaptureWorksAndTheRestIsRefused) {
  Block asleep = tagged(kWeights, kMiB);
  asleep.fill(stream_);
  ASSERT_OK(sleep_tag(device(), kWeights, Contents::Keep));
  GrowableBuffer ending = growable(kPage);
  GrowableBuffer grown;
  SharedBuffer shared;
  const Executable graph = instantiate(capture(stream_, [&] {
    const TagScope scope("first used in a capture");
    use_temporary(stream_, kMiB);
    EXPECT_GT(stats(current_tag()).graph_bytes, 0U);
    grown = growable(4 * kPage);
    shared = Export(must_have(SharedBuffer::create(kPage, device()))).import();
    EXPECT_OK(wake_tag(device(), kWeights));
    asleep.check(stream_);
    backend().fill(stream_, grown.data(), grown.size(), 1);
    backend().fill(stream_, shared.data(), shared.size(), 2);

    EXPECT_EQ(grown.resize(kPage), Error::InvalidState);
    EXPECT_TRUE(mentions(last_error_message(), "capture"));
    EXPECT_EQ(sleep_tag(device(), kWeights, Contents::Drop), Error::InvalidState);
    const size_t pending = stats().pending_bytes;
    ending = {};
    EXPECT_EQ(stats().pending_bytes, pending + kPage);
  }));
  replay(graph, stream_);
  backend().check(stream_, grown.data(), 4 * kPage, 1);
  backend().check(stream_, shared.data(), kPage, 2);
}

TEST_F(SleepOnCuda, TheDriverGetsTheMemoryBack) {
  constexpr size_t kBytes = 512 * kMiB;
  const Block block = tagged(kCache, kBytes);
  const GrowableBuffer buffer = growable(kBytes, kCache);
  const size_t before = driver_free_bytes();
  ASSERT_OK(sleep_tag(device(), kCache, Contents::Drop));
  EXPECT_GE(driver_free_bytes(), before + 2 * kBytes / 100 * 99);
  ASSERT_OK(wake_tag(device(), kCache));
}

TEST_F(SleepOnCuda, PinnedMemoryStaysForTheNextSleepUntilATrim) {
  const auto pinned = [] { return pinned_stats()->live_bytes; };
  Block block = tagged(kWeights, 4 * kPage);
  for (int round = 0; round < 2; ++round) {
    ASSERT_OK(sleep_tag(device(), kWeights, Contents::Keep));
    ASSERT_OK(wake_tag(device(), kWeights));
    EXPECT_EQ(pinned(), block.size());
  }
  ASSERT_OK(trim(device()));
  EXPECT_EQ(pinned(), 0U);

  // A model that is unloaded while it sleeps is never woken.
  ASSERT_OK(sleep_tag(device(), kWeights, Contents::Keep));
  ASSERT_OK(trim(device()));
  EXPECT_EQ(pinned(), block.size());
  block.free();
  ASSERT_OK(trim(device()));
  EXPECT_EQ(pinned(), 0U);
  ASSERT_OK(wake_tag(device(), kWeights));
}

}  // namespace
}  // namespace millpond::test
