#include <atomic>
#include <cstring>
#include <thread>

#include "contract/contract.h"

namespace millpond::test {
namespace {

class Ordering : public Contract {
 protected:
  /// Overwrites all that `other_` and the stream-less call can get, and waits for that alone.
  void scribble_elsewhere(size_t bytes) {
    scribble(other_, bytes);
    scribble(other_, bytes, false);
    backend().synchronize(other_);
  }

  /// A block whose contents have been written and are on the device.
  Block written(size_t bytes) {
    Block block(bytes);
    block.fill(other_);
    backend().synchronize(other_);
    return block;
  }
};

TEST_F(Ordering, NoFreeWaitsAndNoneLetsBytesBeReusedUnderEarlierWork) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    Block block = written(bytes);
    const Stall stall(stream_);
    block.check(stream_);
    client.give_back(block);
    scribble_elsewhere(bytes);
  });
}

TEST_F(Ordering, AFreeWithNoStreamCoversEveryStream) {
  for (const size_t bytes : kSizes) {
    Block block(other_, bytes);
    block.fill(other_);
    const OwnedStream unknown_to_the_pool;
    backend().order(other_, unknown_to_the_pool);
    const Stall stall(unknown_to_the_pool);
    block.check(unknown_to_the_pool);
    block.free();
    scribble_elsewhere(bytes);
  }
}

TEST_F(Ordering, ABusyStreamsLatestFreeIsNotMistakenForAnEarlierOne) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    Block block = written(bytes);
    for (int round = 0; round < (in_debug_mode() ? 2 : 1001); ++round) {
      client.deallocate(*client.allocate(bytes));
    }
    backend().synchronize(stream_);
    const Stall stall(stream_);
    block.check(stream_);
    client.give_back(block);
    scribble_elsewhere(bytes);
  });
}

TEST_F(Ordering, ADeclaredUseOnASecondStreamReadsTheOldBytes) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    const OwnedStream quick;
    Client client(route, other_);
    Block block = written(bytes);
    const Stall stall(stream_);
    for (const Stream reader : {Stream(stream_), Stream(quick)}) {
      block.check(reader);
      EXPECT_OK(allocator().declare_use(block.data(), 0, reader));
    }
    backend().synchronize(quick);
    client.give_back(block);
    scribble_elsewhere(bytes);
  });
}

TEST_F(Ordering, ARecycledHandleDoesNotInheritItsPredecessorsBlocks) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Block block = written(bytes);
    Block declared = written(bytes);
    std::optional<OwnedStream> stream(std::in_place);
    const Stall stall(*stream);
    block.check(*stream);
    declared.check(*stream);
    EXPECT_OK(allocator().declare_use(declared.data(), 0, *stream));
    Client(route, *stream).give_back(block);
    stream.reset();
    stream.emplace();
    declared.free(*stream);
    scribble(*stream, bytes);
  });
}

TEST_F(Ordering, TheDefaultStreamsAreStreamsLikeAnyOther) {
  for (const Stream stream : {Stream(), per_thread_stream()}) {
    for (const size_t bytes : kSizes) {
      Block block(stream, bytes);
      block.fill(stream);
      delay(stream);
      block.check(stream);
      block.free(stream);
      scribble_elsewhere(bytes);
    }
  }
  BoundStream legacy = bind({});
  Block(legacy, 100).use({});
  EXPECT_EQ(BoundStream::bind(device(), per_thread_stream()).error(), Error::InvalidArgument);
}

TEST_F(Ordering, EachThreadsDefaultStreamIsItsOwn) {
  for (const size_t bytes : kSizes) {
    Block block = written(bytes);
    const Stall stall(per_thread_stream());
    block.check(per_thread_stream());
    block.free(per_thread_stream());
    std::thread([&] {
      backend().enter_thread();
      scribble(per_thread_stream(), bytes);
    }).join();
  }
}

TEST_F(Ordering, FreedHostMemoryIsNotReusedUnderACopyInFlight) {
  constexpr size_t kBytes = 4096;
  const auto take_host = [](int value) {
    void* host = *allocator().allocate_host(kBytes);
    backend().note_host_write(host, kBytes);
    return std::memset(host, value, kBytes);
  };
  const Block block(kBytes);
  void* source = take_host(7);
  const Stall stall(stream_);
  EXPECT_OK(allocator().copy_host_to_device_async(block.data(), source, kBytes, 0, stream_));
  backend().check(stream_, block.data(), kBytes, 7);
  allocator().deallocate_host(source);
  std::vector<void*> later(in_debug_mode() ? 2 : 100);
  for (void*& host : later) {
    host = take_host(8);
  }
  for (void* host : later) {
    allocator().deallocate_host(host);
  }
}

using ShortOfMemory = PooledContract;

TEST_F(ShortOfMemory, ARequestWaitsOnlyForTheStreamThatHoldsItsBlock) {
  for (const Route freed_by : {Route::Raw, Route::Bound}) {
    for (const Route taken_by : kRoutes) {
      ASSERT_OK(trim(device()));
      ASSERT_OK(set_memory_limit(device(), 80 * kMiB));
      const OwnedStream holder;
      Client giver(freed_by, holder);
      Block large = giver.take(48 * kMiB);
      Block small(other_, 4 * kMiB);
      const Stall stall(other_);
      small.use(other_);
      small.free(other_);
      large.fill(holder);
      delay(holder);
      large.check(holder);
      giver.give_back(large);

      Client(taken_by, stream_).take(48 * kMiB).use(stream_);
      backend().synchronize(stream_);
    }
  }
}

TEST_F(ShortOfMemory, TheStreamWaitsAndTheHostDoesNot) {
  ASSERT_OK(set_memory_limit(device(), 64 * kMiB));
  Block block(other_, 48 * kMiB);
  const Stall stall(other_);
  block.use(other_);
  block.free(other_);
  EXPECT_GE(stats().pending_bytes, 48 * kMiB);
  // What the taker leaves or frees is no more idle than it was before.
  use_temporary(stream_, 30 * kMiB);
  const OwnedStream third;
  use_temporary(third, 17 * kMiB);
  use_temporary(third, 30 * kMiB);
}

// Each small free merges with the large pending block, and would make it pending again.
TEST_F(ShortOfMemory, ABusyStreamCannotKeepWhatItFreedEarlier) {
  ASSERT_OK(set_memory_limit(device(), 64 * kMiB));
  for (int round = 0; round < 24; ++round) {
    Client busy(round % 2 == 0 ? Route::Bound : Route::Raw, other_);
    ASSERT_OK(trim(device()));
    busy.deallocate(*busy.allocate(64 * kMiB));
    std::atomic<int> turns{0};
    std::atomic<bool> stop{false};
    std::thread thread([&] {
      backend().enter_thread();
      for (; !stop; ++turns) {
        Block block = busy.take(128 * kKiB);
        block.fill(other_);
        busy.give_back(block);
        std::this_thread::yield();
      }
    });
    while (turns < 10) {
      std::this_thread::yield();
    }
    const Block taken = Client(kRoutes[static_cast<size_t>(round) % 3], stream_).take(16 * kMiB);
    stop = true;
    thread.join();
  }
}

}  // namespace
}  // namespace millpond::test
