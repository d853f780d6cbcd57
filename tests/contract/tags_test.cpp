#include <atomic>
#include <string>
#include <thread>

#include "contract/contract.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

using Tags = VirtualContract;
using Sleep = VirtualContract;
using SleepStress = VirtualContract;

Error sleep(const char* tag, Contents contents = Contents::Keep) {
  return sleep_tag(device(), tag, contents);
}
Error wake(const char* tag) { return wake_tag(device(), tag); }

TEST_F(Tags, ScopesNestAndBelongToOneThread) {
  EXPECT_EQ(current_tag(), nullptr);
  {
    std::string name = kWeights;
    const TagScope outer(name.c_str());
    EXPECT_OK(outer.error());
    name[0] = '?';
    {
      const TagScope none(nullptr);
      EXPECT_EQ(current_tag(), nullptr);
    }
    for (const std::string& bad : {std::string(), std::string("a\nb"), std::string(256, 'x')}) {
      const TagScope refused(bad.c_str());
      EXPECT_EQ(refused.error(), Error::InvalidArgument);
      EXPECT_STREQ(current_tag(), kWeights);
    }
    EXPECT_OK(TagScope(std::string(255, 'x').c_str()).error());
    std::thread([] { EXPECT_EQ(current_tag(), nullptr); }).join();
    EXPECT_STREQ(current_tag(), kWeights);
  }
  EXPECT_EQ(current_tag(), nullptr);
}

TEST_F(Tags, OneForAllThreadsCoversThoseThatHaveNoneOfTheirOwn) {
  std::vector<Block> blocks;
  const auto allocate_elsewhere = [&] { std::thread([&] { blocks.emplace_back(kPage); }).join(); };
  {
    const TagScope all(kWeights, Threads::All);
    ASSERT_OK(all.error());
    blocks.emplace_back(kPage);
    allocate_elsewhere();
    std::thread([&] {
      EXPECT_EQ(current_tag(), nullptr);
      blocks.push_back(tagged(kCache, kPage));
      blocks.push_back(tagged(nullptr, kPage));
      blocks.emplace_back(kPage);
    }).join();
    ASSERT_OK(begin_tag_for_all_threads(kCache));
    allocate_elsewhere();
    EXPECT_OK(end_tag_for_all_threads(kCache));
    allocate_elsewhere();
  }
  allocate_elsewhere();
  EXPECT_EQ(stats(kWeights).live_bytes, 4 * kPage);
  EXPECT_EQ(stats(kCache).live_bytes, 2 * kPage);
  EXPECT_EQ(end_tag_for_all_threads(kWeights), Error::InvalidState);
  EXPECT_EQ(TagScope(nullptr, Threads::All).error(), Error::InvalidArgument);
}

TEST_F(Sleep, OfAnEmptyTagWarnsWithTheLikelyCause) {
  const char* const tag = "set on the wrong thread";
  ASSERT_OK(TagScope(tag).error());
  ASSERT_OK(sleep(tag));
  EXPECT_TRUE(mentions(log_.take_text(), "for all threads"));
  EXPECT_OK(wake(tag));
}

// Leaves eight holes of three pages in the tag, between blocks that it returns.
std::vector<Block> scatter(Stream stream) {
  const TagScope scope(kWeights);
  std::vector<Block> blocks;
  while (blocks.size() < 16) {
    blocks.emplace_back(stream, 3 * kPage).fill(stream);
  }
  for (size_t index = 0; index < 8; ++index) {
    blocks[index].free(stream);
    blocks.erase(blocks.begin() + static_cast<ptrdiff_t>(index));
  }
  return blocks;
}

TEST_F(Tags, ScatteredHolesServeOneLargeRequestAtTheLimit) {
  ASSERT_OK(set_memory_limit(device(), 48 * kPage));
  const std::vector<Block> kept = scatter(stream_);
  const TagScope scope(kWeights);
  Block(stream_, 24 * kPage).use(stream_);
  for (const Block& block : kept) {
    block.check(stream_);
  }
}

TEST_F(Tags, GiveIdlePagesToTheMainHeapBeforeTheDevicePassesItsPeak) {
  tagged(kWeights, 64 * kPage);
  backend().synchronize_device();
  const Block block(64 * kPage);
  EXPECT_LE(stats().reserved_bytes, 72 * kPage);
}

TEST_F(Sleep, ABlockInMovedPagesKeepsItsAddressAndBytes) {
  ASSERT_OK(set_memory_limit(device(), 48 * kPage));
  const std::vector<Block> kept = scatter(stream_);
  const TagScope scope(kWeights);
  Block moved(stream_, 20 * kPage + 1);
  for (const Contents contents : {Contents::Keep, Contents::Drop, Contents::Keep}) {
    moved.fill(stream_);
    ASSERT_OK(sleep(kWeights, contents));
    EXPECT_EQ(stats(kWeights).reserved_bytes, 0U);
    ASSERT_OK(trim(device()));
    ASSERT_OK(wake(kWeights));
    contents == Contents::Keep ? moved.check(stream_) : moved.use(stream_);
  }
  ASSERT_OK(sleep(kWeights));
  moved.free();
  ASSERT_OK(wake(kWeights));
  EXPECT_EQ(stats(kWeights).reserved_bytes, 24 * kPage);
}

TEST_F(Tags, BadArgumentsAreErrors) {
  const TagScope scope(kWeights);
  for (const auto& [name, error] : {std::pair("never set", Error::NotFound),
                                    {"", Error::InvalidArgument},
                                    {nullptr, Error::InvalidArgument}}) {
    EXPECT_EQ(sleep(name), error);
    EXPECT_EQ(wake(name), error);
    EXPECT_EQ(tag_stats(device(), name).error(), error);
  }
  EXPECT_EQ(sleep(kWeights, Contents{2}), Error::InvalidArgument);
  const Device absent(device().type(), device_count(device().type()));
  EXPECT_EQ(sleep_tag(absent, kWeights, Contents::Keep), Error::InvalidArgument);
  EXPECT_EQ(allocator().allocate(1, 0, 3).error(), Error::InvalidArgument);
  EXPECT_EQ(allocator().allocate(SIZE_MAX, 0).error(), Error::MemoryAllocationFailed);
}

TEST_F(Tags, EveryRouteIsTaggedAndSleepsAndFreesFromOutsideTheScope) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    // The main pool then has a block at hand, which the tag must not be given.
    client.deallocate(*client.allocate(bytes));
    Block block;
    {
      const TagScope scope(kWeights);
      block = client.take(bytes);
    }
    EXPECT_GE(stats(kWeights).live_bytes, bytes);
    EXPECT_EQ(stats(kWeights).live_bytes, stats().live_bytes);
    delay(stream_);
    block.fill(stream_);
    EXPECT_OK(sleep(kWeights));
    EXPECT_OK(wake(kWeights));
    block.check(other_);
    backend().order(other_, stream_);
    client.give_back(block);
    EXPECT_EQ(stats().live_bytes, 0U);
  });
}

TEST_F(Tags, FreesAndDeclaredUsesKeepTheirOrder) {
  const TagScope scope(kWeights);
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    Block block = client.take(bytes);
    block.fill(stream_);
    backend().order(stream_, other_);
    delay(other_);
    block.check(other_);
    EXPECT_OK(allocator().declare_use(block.data(), 0, other_));
    client.give_back(block);
    scribble(stream_, bytes);
  });
}

TEST_F(Tags, MisuseOfTheirBlocksIsCaught) {
  Block block = tagged(kWeights, kMiB);
  const Bytes host(kMiB + 1);
  EXPECT_EQ(upload(block.data(), host.data(), host.size()), Error::InvalidArgument);
  void* const start = block.data();
  allocator().deallocate(block.data() + 256, 0);
  block.free(stream_);
  allocator().deallocate_async(start, 0, stream_);
  EXPECT_EQ(log_.take().size(), 2U);
}

TEST_F(Sleep, GivesBackAllAndKeepsAddressesAndEveryByte) {
  const Bytes small = pattern(700);
  const Bytes large = pattern(9 * kMiB + 1);
  const Block first = tagged(kWeights, small.size());
  const Block second = tagged(kWeights, large.size());
  GrowableBuffer third = growable(large.size(), kWeights);
  tagged(kWeights, 20 * kMiB).use(stream_);
  Block bystander(kMiB);
  Block neighbour = tagged(kCache, kMiB);
  ASSERT_OK(upload(first.data(), small.data(), small.size()));
  ASSERT_OK(upload(second.data(), large.data(), large.size()));
  ASSERT_OK(upload(third.data(), large.data(), large.size()));
  const size_t live = stats(kWeights).live_bytes;

  for (int round = 0; round < 2; ++round) {
    bystander.fill(stream_);
    neighbour.fill(stream_);
    ASSERT_OK(sleep(kWeights));
    EXPECT_EQ(stats(kWeights).reserved_bytes, 0U);
    EXPECT_EQ(stats(kWeights).asleep_bytes, live);
    EXPECT_EQ(stats().asleep_bytes, live);
    EXPECT_EQ(stats().live_bytes, 2 * kMiB);
    scribble(other_, 4 * kMiB);
    bystander.check(stream_);
    neighbour.check(stream_);
    EXPECT_OK(trim(device()));

    ASSERT_OK(wake(kWeights));
    EXPECT_EQ(stats(kWeights).live_bytes, live);
    EXPECT_EQ(stats().asleep_bytes, 0U);
    EXPECT_TRUE(same_bytes(contents_of(first), small));
    EXPECT_TRUE(same_bytes(contents_of(second), large));
    EXPECT_TRUE(same_bytes(contents_of(third.data(), large.size()), large));
    EXPECT_OK(third.resize(third.size()));
  }
  EXPECT_OK(third.resize(30 * kMiB));
}

TEST_F(Sleep, DroppingWaitsForWorkAndTheBlocksAreUsableAgain) {
  Block block = tagged(kCache, 5 * kMiB);
  const GrowableBuffer buffer = growable(5 * kMiB, kCache);
  for (const Contents contents : {Contents::Drop, Contents::Keep, Contents::Drop}) {
    delay(stream_);
    block.use(stream_);
    backend().fill(other_, buffer.data(), buffer.size(), 4);
    ASSERT_OK(sleep(kCache, contents));
    EXPECT_EQ(stats().reserved_bytes, 0U);
    ASSERT_OK(wake(kCache));
  }
}

TEST_F(Sleep, TwiceAndUseMeanwhileAreErrorsThatLoseNothing) {
  Block block = tagged(kWeights, kMiB);
  GrowableBuffer buffer = growable(kPage, kWeights);
  block.fill(stream_);
  EXPECT_EQ(wake(kWeights), Error::InvalidState);
  ASSERT_OK(sleep(kWeights));
  EXPECT_EQ(sleep(kWeights, Contents::Drop), Error::InvalidState);
  EXPECT_TRUE(mentions(last_error_message(), "\"weights\" is asleep"));
  uint8_t byte = 0;
  for (void* start : {static_cast<void*>(block.data()), buffer.data()}) {
    EXPECT_EQ(upload(start, &byte, 1), Error::InvalidState);
    EXPECT_EQ(download(&byte, start, 1, stream_), Error::InvalidState);
  }
  EXPECT_EQ(buffer.resize(2 * kPage), Error::InvalidState);
  EXPECT_EQ(buffer.resize(0), Error::InvalidState);
  {
    const TagScope scope(kWeights);
    for (const Route route : kRoutes) {
      EXPECT_EQ(Client(route, stream_).allocate(500).error(), Error::InvalidState);
    }
    EXPECT_EQ(GrowableBuffer::create(1, device()).error(), Error::InvalidState);
  }
  ASSERT_OK(wake(kWeights));
  EXPECT_EQ(wake(kWeights), Error::InvalidState);
  block.check(stream_);
}

TEST_F(Sleep, WhatIsFreedMeanwhileDoesNotComeBack) {
  Block kept = tagged(kWeights, kPage);
  kept.fill(stream_);
  for (const Route route : kRoutes) {
    Block freed = tagged(kWeights, 4 * kPage);
    GrowableBuffer buffer = growable(kPage, kWeights);
    ASSERT_OK(sleep(kWeights));
    Client(route, stream_).give_back(freed);
    buffer = {};
    EXPECT_EQ(stats().asleep_bytes, kPage);
    ASSERT_OK(wake(kWeights));
    EXPECT_EQ(stats().reserved_bytes, kPage);
    kept.check(stream_);
  }
}

TEST_F(SleepStress, ThreadsSleepAndWakeBesideOtherTraffic) {
  constexpr size_t kBudget = 160 * kMiB;
  ASSERT_OK(set_memory_limit(device(), kBudget));
  std::atomic<int> sleepers{2};
  const auto take_turns = [&](const char* tag) {
    const OwnedStream stream;
    GrowableBuffer buffer = growable(kPage, tag);
    for (size_t round = 0; round < 20; ++round) {
      Block block = tagged(tag, kSizes[round % kSizes.size()]);
      EXPECT_OK(buffer.resize((1 + round % 3) * kPage));
      block.fill(stream);
      backend().fill(stream, buffer.data(), buffer.size(), block.value());
      EXPECT_OK(sleep(tag));
      EXPECT_OK(wake(tag));
      block.check(stream);
      backend().check(stream, buffer.data(), buffer.size(), block.value());
    }
    --sleepers;
  };
  const auto churn = [&](const char* tag) {
    const TagScope scope(tag);
    const OwnedStream stream;
    for (size_t round = 0; sleepers != 0 && round < 2000; ++round) {
      use_temporary(stream, kSizes[round % kSizes.size()]);
      if (round % 16 == 0) {
        EXPECT_OK(trim(device()));
      }
    }
  };
  // Its requests race with the sleeps of its own tag, so it touches nothing.
  const auto intrude = [&](const char* tag) {
    const TagScope scope(tag);
    for (size_t round = 0; sleepers != 0 && round < 2000; ++round) {
      const Result<void*> block = allocator().allocate(kSizes[round % kSizes.size()], 0);
      EXPECT_TRUE(block.ok() || block.error() == Error::InvalidState) << last_error_message();
      EXPECT_LE(pool_stats(device())->reserved_bytes, kBudget);
      allocator().deallocate(*block, 0);
    }
  };
  std::vector<std::jthread> threads;
  const auto start = [&](const auto& body, const char* tag) {
    threads.emplace_back([&body, tag] {
      backend().enter_thread();
      body(tag);
    });
  };
  start(take_turns, kWeights);
  start(take_turns, kCache);
  start(churn, nullptr);
  start(churn, "awake");
  start(intrude, kWeights);
}

}  // namespace
}  // namespace millpond::test
