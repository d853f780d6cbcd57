// Blocks that outlive their neighbours, and what a trim leaves.

#include <cmath>
#include <random>

#include "paper_pool.h"

namespace millpond::pool {
namespace {

constexpr size_t kKept = 128;

size_t left_after_keeping(PaperPool& paper, size_t kept_size, size_t dropped_size) {
  std::vector<void*> dropped;
  while (dropped.size() < kKept) {
    dropped.push_back(paper.allocate(dropped_size + dropped.size() * 24 * kKiB));
    paper.allocate(kept_size);
  }
  paper.free(dropped);
  const PoolStats stats = paper.stats_after_trim();
  return stats.reserved_bytes - stats.live_bytes;
}

TEST(Survivors, HoldLittleMoreThanTheirOwnBytesWhateverTheirSize) {
  for (const size_t dropped : {12 * kMiB, 24 * kMiB, 201 * kMiB}) {
    for (size_t kept = 20 * kKiB; kept < dropped / 4; kept += kept * 2 / 3) {
      PaperPool paper(Route::kFramework);
      // A large block shares a granule at each end.
      EXPECT_LE(left_after_keeping(paper, kept, dropped),
                kept > Zones::kBounds.back() ? kKept * 2 * kGranule : 16 * kMiB)
          << kept << " among " << dropped;
    }
  }
}

TEST(Survivors, StayTogetherInMemoryThatLargeBlocksHadBefore) {
  for (size_t kept = 20 * kKiB; kept <= Zones::kBounds.back(); kept += kept * 2 / 3) {
    PaperPool paper(Route::kFramework);
    paper.free(paper.allocate_many(200, 40 * kMiB));
    EXPECT_LE(left_after_keeping(paper, kept, 24 * kMiB), 64 * kMiB) << kept;
  }
}

TEST(Survivors, SmallAndLargeBlocksThatTakeTurnsNeedOnePeak) {
  for (const Route route : kRoutes) {
    PaperPool paper(route, 20);
    PoolStats before;
    for (int turn = 0; turn < 4; ++turn) {
      before = paper.stats();
      paper.free(paper.allocate_many(40, 100 * kMiB));
      paper.free(paper.allocate_many(8000, 500 * kKiB));
    }
    EXPECT_LE(paper.stats().peak_reserved_bytes, paper.stats().peak_live_bytes / 10 * 11);
    EXPECT_EQ(paper.stats().memory_calls, before.memory_calls);
  }
}

TEST(Placement, SmallBlocksThatWereExpectedTakeFewPagesAndWasteLittle) {
  constexpr size_t kCount = 3000;
  constexpr size_t kSize = 768 * kKiB;
  const auto load = [](PaperPool& paper, size_t expected) {
    const PoolStats before = paper.stats();
    expect_small_blocks(expected);
    paper.allocate_many(kCount, kSize);
    expect_small_blocks(0);
    EXPECT_LE(paper.stats().reserved_bytes, paper.stats().live_bytes + 16 * kMiB);
    return paper.stats().memory_calls - before.memory_calls;
  };
  PaperPool paper(Route::kFramework);
  const uint64_t when_expected = load(paper, kCount * kSize);
  EXPECT_GT(load(paper, 0), 7 * when_expected);

  PaperPool tight(Route::kFramework, 0, {.limit = kCount * kSize + kGranule});
  load(tight, kCount * kSize);
  EXPECT_EQ(tight.stats().live_bytes, kCount * kSize);
}

enum class Upset : uint8_t { kNone, kTrim, kRefusal };

PoolStats churn(uint32_t seed, Upset upset) {
  PaperPool paper(Route::kBound, 0, {.limit = 1200 * kMiB});
  std::mt19937 random(seed);
  const auto allocate = [&] {
    void* block = paper.allocate(
        static_cast<size_t>(std::exp2(8 + static_cast<double>(random() % 1400) / 100)));
    EXPECT_NE(block, nullptr);
    return block;
  };
  std::vector<void*> blocks(2000);
  std::generate(blocks.begin(), blocks.end(), allocate);
  for (int step = 1; step <= 60'000 && !testing::Test::HasFailure(); ++step) {
    void*& block = blocks[random() % blocks.size()];
    paper.free(block);
    block = allocate();
    if (step % 10'000 == 0 && upset == Upset::kTrim) {
      EXPECT_OK(paper.pool.trim());
    } else if (step % 10'000 == 0 && upset == Upset::kRefusal) {
      // It is not hopeless, so the pool gathers all that it has before it refuses.
      EXPECT_EQ(paper.allocate(1199 * kMiB - paper.stats().live_bytes), nullptr);
    }
  }
  return paper.stats();
}

TEST(Placement, IsNoWorseAfterATrimOrARefusal) {
  for (uint32_t seed = 0; seed < 3; ++seed) {
    const size_t undisturbed = churn(seed, Upset::kNone).peak_reserved_bytes;
    for (const Upset upset : {Upset::kTrim, Upset::kRefusal}) {
      EXPECT_LE(churn(seed, upset).peak_reserved_bytes, undisturbed / 100 * 103) << seed;
    }
  }
}

TEST(Placement, StreamsThatChurnInTurnKeepTheirOwnHoles) {
  constexpr size_t kStreams = 4;
  PaperPool paper(Route::kBound);
  std::mt19937 random(1);
  std::vector<void*> blocks(kStreams * 1024);
  for (size_t step = 0; step < 100'000; ++step) {
    const size_t stream = step / 500 % kStreams;
    void*& block = blocks[stream * 1024 + random() % 1024];
    paper.free(block, stream);
    block = paper.allocate(
        static_cast<size_t>(std::exp2(8 + static_cast<double>(random() % 1600) / 100)), stream);
  }
  EXPECT_LE(paper.stats().peak_reserved_bytes, paper.stats().peak_live_bytes / 4 * 5);
}

}  // namespace
}  // namespace millpond::pool
