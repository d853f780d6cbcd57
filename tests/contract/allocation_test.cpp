#include <random>

#include "contract/contract.h"

namespace millpond::test {
namespace {

using Allocation = Contract;

// Every other test leans on this.
TEST_F(Allocation, TheBackendNoticesOneWrongByte) {
  for (const size_t bytes : kSizes) {
    Block block(bytes);
    block.fill(stream_);
    backend().fill(stream_, block.data() + bytes - 1, 1, 0);
    block.check(stream_);
    EXPECT_TRUE(mentions(backend().take_faults(), "wrong bytes"));
  }
}

TEST_F(Allocation, ZeroBytesIsNullAndFreeingNullDoesNothing) {
  for (const Route route : kRoutes) {
    Client client(route, stream_);
    const Result<void*> nothing = client.allocate(0);
    EXPECT_OK(nothing.error());
    EXPECT_EQ(*nothing, nullptr);
    client.deallocate(nullptr);
  }
  EXPECT_EQ(stats().reserved_bytes, 0U);
}

TEST_F(Allocation, EveryAlignmentUpToTwoMebibytesIsMet) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    std::vector<Block> blocks;
    for (size_t alignment = 1; alignment <= 2 * kMiB; alignment *= 2) {
      Block& block = blocks.emplace_back(client.allocate(bytes, alignment), bytes);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(block.data()) % std::max<size_t>(alignment, 256), 0U);
      block.fill(stream_);
    }
    for (Block& block : blocks) {
      block.check(stream_);
      client.give_back(block);
    }
  });
}

TEST_F(Allocation, AnyOtherAlignmentIsRefused) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    for (const size_t alignment : {size_t{0}, size_t{3}, size_t{768}, 4 * kMiB, SIZE_MAX}) {
      EXPECT_EQ(client.allocate(bytes, alignment).error(), Error::InvalidArgument);
      EXPECT_TRUE(mentions(last_error_message(), "alignment"));
    }
  });
}

TEST_F(Allocation, ImpossibleSizesAreOutOfMemory) {
  for (const Route route : kRoutes) {
    Client client(route, stream_);
    for (const size_t bytes : {size_t{1} << 50, SIZE_MAX / 2 + 1, SIZE_MAX - kMiB, SIZE_MAX}) {
      EXPECT_EQ(client.allocate(bytes).error(), Error::MemoryAllocationFailed) << bytes;
      EXPECT_EQ(client.allocate(bytes, 2 * kMiB).error(), Error::MemoryAllocationFailed) << bytes;
    }
  }
  EXPECT_EQ(stats().reserved_bytes, 0U);
}

TEST_F(Allocation, LiveBlocksKeepTheirBytesThroughChurnAndTrims) {
  std::mt19937 random(1);
  std::array clients{Client(Route::Plain, stream_), Client(Route::Raw, stream_),
                     Client(Route::Bound, stream_)};
  std::vector<Block> blocks(64);
  for (int step = 1; step <= (in_debug_mode() ? 200 : 2000); ++step) {
    Block& block = blocks[random() % blocks.size()];
    block.check(stream_);
    clients[random() % 3].give_back(block);
    const size_t ceiling = size_t{16} << random() % 20;
    block = clients[random() % 3].take(1 + random() % ceiling);
    block.fill(stream_);
    if (step % 100 == 0) {
      EXPECT_OK(trim(device()));
    }
  }
}

TEST_F(Allocation, ABlockMayBeFreedByAnyCallOnAnyStream) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    for (const Route way_back : kRoutes) {
      Block block = Client(route, stream_).take(bytes);
      block.fill(stream_);
      backend().order(stream_, other_);
      block.check(other_);
      Client(way_back, other_).give_back(block);
      EXPECT_EQ(stats().live_bytes, 0U);
    }
  });
}

TEST_F(Allocation, IndexMinusOneIsTheCurrentDevice) {
  Block plain(allocator().allocate(100, -1), 100);
  Block ordered(allocator().allocate_async(100, -1, stream_), 100);
  const auto buffer = DeviceMemoryBuffer::create(100, device().type(), -1);
  const auto on_stream = DeviceMemoryBuffer::create_async(100, device().type(), -1, stream_);
  EXPECT_EQ(buffer->device(), device());
  EXPECT_EQ(on_stream->device(), device());
  const size_t all = pool_stats({device().type(), -1})->live_bytes;
  EXPECT_GE(all, 400U);
  allocator().deallocate(plain.release(), -1);
  allocator().deallocate_async(ordered.release(), -1, stream_);
  EXPECT_EQ(stats().live_bytes, all / 2);
}

TEST_F(Allocation, TheDeviceDescribesItself) {
  const Result<DeviceInfo> info = device_info(device());
  ASSERT_OK(info.error());
  EXPECT_STRNE(info->name, "");
  EXPECT_GT(info->free_bytes, 0U);
  EXPECT_LE(info->free_bytes, info->total_bytes);
  EXPECT_EQ(info->virtual_memory, *info->fallback_reason == '\0');
  if (!in_debug_mode()) {
    EXPECT_EQ(info->virtual_memory, std::getenv("MILLPOND_VIRTUAL_MEMORY") == nullptr);
  }
  EXPECT_EQ(stats().reserved_bytes, 0U);
}

using Binding = Contract;

TEST_F(Binding, AStreamMayBeBoundTwiceAndBlocksOutliveBindings) {
  BoundStream second;
  Block kept;
  {
    BoundStream first = bind(stream_);
    second = bind(stream_);
    kept = Block(first, 1000);
    kept.fill(stream_);
  }
  BoundStream moved = std::move(second);
  scribble(stream_, 1000);
  kept.check(stream_);
  kept.free(moved);
  EXPECT_EQ(stats().live_bytes, 0U);
}

TEST_F(Binding, AnEmptyOneRefusesAndFreesNothing) {
  const Block block(100);
  BoundStream empty;
  EXPECT_EQ(empty.allocate(100).error(), Error::InvalidState);
  empty.deallocate(block.data());
  EXPECT_EQ(log_.take().size(), 1U);
  EXPECT_GT(stats().live_bytes, 0U);
}

}  // namespace
}  // namespace millpond::test
