// The sleep of chosen blocks, whatever their tags.

#include <millpond/detail/nap_calls.h>

#include <random>
#include <thread>

#include "contract/contract.h"
#include "support/graphs.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

using detail::Nap;

class Naps : public VirtualContract {
 protected:
  std::vector<Block> filled(size_t count, size_t size, const char* tag = nullptr) {
    std::vector<Block> blocks;
    while (blocks.size() < count) {
      blocks.emplace_back(tagged(tag, size)).fill(stream_);
    }
    return blocks;
  }
  void check(const std::vector<Block>& blocks) {
    for (const Block& block : blocks) {
      block.check(stream_);
    }
  }

  static Result<Nap> begin(const std::vector<Block>& blocks) {
    std::vector<detail::NapBlock> chosen;
    chosen.reserve(blocks.size());
    for (const Block& block : blocks) {
      chosen.push_back({block.data(), block.size()});
    }
    return detail::begin_nap(0, chosen);
  }
  static Nap sleep(const std::vector<Block>& blocks) {
    const Nap nap = must_have(begin(blocks));
    EXPECT_OK(detail::exchange_naps(0, nap.id, 0));
    return nap;
  }
  static Error wake(const Nap& nap) { return detail::exchange_naps(0, 0, nap.id); }
};

TEST_F(Naps, FreeBlocksOfAnyTagUnderTheirGraph) {
  std::vector<Block> model = filled(4, 3 * kMiB);
  model.push_back(std::move(filled(1, 4 * kMiB, kWeights)[0]));
  const Executable graph = instantiate(capture(stream_, [&] { check(model); }));
  for (int round = 0; round < 2; ++round) {
    const Nap nap = sleep(model);
    EXPECT_EQ(nap.bytes, 16 * kMiB);
    EXPECT_EQ(stats().reserved_bytes, 0U);
    EXPECT_EQ(stats().asleep_bytes, 16 * kMiB);
    EXPECT_EQ(begin(model).error(), Error::InvalidState);
    EXPECT_EQ(sleep_tag(device(), kWeights, Contents::Keep), Error::InvalidState);
    check(filled(3, 5 * kMiB));
    ASSERT_OK(wake(nap));
    replay(graph, stream_);
  }
}

TEST_F(Naps, LeaveEveryPageThatAnotherBlockShares) {
  // So that the pages are small.
  ASSERT_OK(set_memory_limit(device(), 20 * kPage));
  std::vector<Block> model;
  std::vector<Block> other;
  for (int count = 0; count < 4; ++count) {
    model.emplace_back(3584 * kKiB).fill(stream_);
    other.emplace_back(1536 * kKiB).fill(stream_);
  }
  const Nap nap = sleep(model);
  EXPECT_GT(nap.bytes, 0U);
  EXPECT_LT(nap.bytes, 14 * kMiB);
  check(other);
  // What the others free beside sleeping pages is of use.
  other = filled(4, 1536 * kKiB);
  check(other);
  ASSERT_OK(wake(nap));
  check(model);
}

TEST_F(Naps, ABlockThatIsFreedMeanwhileIsNotReusedBeforeTheWake) {
  std::vector<Block> model = filled(3, 3 * kMiB);
  const Nap nap = sleep(model);
  model.pop_back();
  check(filled(4, 3 * kMiB));
  EXPECT_OK(trim(device()));
  ASSERT_OK(wake(nap));
  check(model);
}

TEST_F(Naps, OneWhoseBlocksAreAllFreedEndsAtATrim) {
  const Nap nap = sleep(filled(3, 3 * kMiB));
  EXPECT_OK(trim(device()));
  EXPECT_EQ(stats().asleep_bytes, 0U);
  EXPECT_OK(wake(nap));
  EXPECT_EQ(stats().reserved_bytes, 0U);

  sleep(filled(1, 4 * kMiB, kWeights));
  EXPECT_OK(move_tag(device(), kWeights, Residence::Device));
}

TEST_F(Naps, AWakeWithoutRoomLosesNothing) {
  const std::vector<Block> model = filled(4, 4 * kMiB);
  const Nap nap = sleep(model);
  ASSERT_OK(set_memory_limit(device(), 20 * kMiB));
  Block other(8 * kMiB);
  EXPECT_EQ(wake(nap), Error::MemoryAllocationFailed);
  EXPECT_EQ(stats().reserved_bytes, 8 * kMiB);
  other.free();
  ASSERT_OK(wake(nap));
  check(model);
}

TEST_F(Naps, TwoSwapWithinALimitThatHoldsOnlyTheLarger) {
  ASSERT_OK(set_memory_limit(device(), 40 * kMiB));
  const std::array<size_t, 2> counts{10, 7};
  std::array<std::vector<Block>, 2> models{filled(counts[0], 4 * kMiB)};
  Nap asleep = sleep(models[0]);
  models[1] = filled(counts[1], 4 * kMiB);
  for (const size_t leaving : {1U, 0U, 1U}) {
    const Nap nap = must_have(begin(models.at(leaving)));
    ASSERT_OK(detail::exchange_naps(0, nap.id, std::exchange(asleep, nap).id));
    EXPECT_EQ(stats().reserved_bytes, counts.at(1 - leaving) * 4 * kMiB);
    check(models.at(1 - leaving));
  }
  ASSERT_OK(set_memory_limit(device(), kNoLimit));
  ASSERT_OK(wake(asleep));
  check(models[1]);
}

TEST_F(Naps, KeepEveryByteAtRandomBesideAnotherThreadsBlocksAndTrims) {
  ASSERT_OK(set_memory_limit(device(), 120 * kPage));
  const std::jthread neighbour([&](const std::stop_token& stop) {
    for (size_t turn = 0; !stop.stop_requested(); ++turn) {
      const size_t size = (1 + turn % 5) * 300 * kKiB;
      if (const Result<void*> data = allocator().allocate_async(size, 0, other_); data.ok()) {
        Block block(data, size);
        block.use(other_);
        block.free(other_);
      }
      EXPECT_OK(turn % 4 == 0 ? trim(device()) : Error::Ok);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  });
  std::mt19937 random(5);
  std::array<std::vector<Block>, 2> models;
  const auto drop = [&](std::vector<Block>& blocks) {
    if (!blocks.empty()) {
      std::swap(blocks[random() % blocks.size()], blocks.back());
      blocks.back().free(stream_);
      blocks.pop_back();
    }
  };
  Nap nap;
  for (int step = 0; step < 300 && !HasFailure(); ++step) {
    std::vector<Block>& own = models.at(nap.id != 0 ? 1 : random() % 2);
    const TagScope scope(random() % 4 == 0 ? kWeights : nullptr);
    const size_t size = 1 + random() % (kPage / 32 << random() % 10);
    const Result<void*> block = allocator().allocate_async(size, 0, stream_);
    if (block.ok()) {
      own.emplace_back(block, size).fill(stream_);
    }
    for (size_t count = block.ok() ? random() % 3 / 2 : 3; count != 0; --count) {
      drop(models.at(random() % 2));
    }
    if (random() % 15 == 0 && nap.id == 0) {
      nap = sleep(models[0]);
      check(models[1]);
    } else if (nap.id != 0 && random() % 8 == 0 && wake(nap) == Error::Ok) {
      nap = {};
      check(models[0]);
    }
  }
  models[1].clear();
  ASSERT_OK(wake(nap));
  check(models[0]);
}

}  // namespace
}  // namespace millpond::test
