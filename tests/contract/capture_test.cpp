#include <cstring>
#include <thread>

#include "contract/contract.h"
#include "support/graphs.h"

namespace millpond::test {
namespace {

using Capture = Contract;

TEST_F(Capture, ForkedTemporariesReplayInEveryMode) {
  for (const CUstreamCaptureMode mode :
       {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
        CU_STREAM_CAPTURE_MODE_RELAXED}) {
    const auto work = [&] { use_forked_temporaries(stream_, other_); };
    replay_among_bystanders(instantiate(capture(stream_, work, mode)));
  }
}

TEST_F(Capture, ThePerThreadStreamCanBeCaptured) {
  const Stream stream = per_thread_stream();
  replay_among_bystanders(
      instantiate(capture(stream, [&] { use_forked_temporaries(stream, other_); })));
}

TEST_F(Capture, AHandleRecycledInsideItIsANewBranch) {
  const auto work = [&] {
    use_temporary(stream_, 100);
    const OwnedStream join;
    for (int branch = 0; branch < 3; ++branch) {
      const OwnedStream fork;
      backend().order(stream_, fork);
      for (const size_t bytes : kSizes) {
        use_temporary(fork, bytes);
      }
      backend().order(fork, join);
    }
    backend().order(join, stream_);
  };
  replay_among_bystanders(instantiate(capture(stream_, work, CU_STREAM_CAPTURE_MODE_RELAXED)));
}

TEST_F(Capture, ItNeverGetsBytesThatEarlierWorkStillUses) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Block block(stream_, bytes);
    block.fill(stream_);
    delay(stream_);
    block.check(stream_);
    Client(route, stream_).give_back(block);
    replay(instantiate(capture(stream_, [&] { use_temporary(stream_, bytes); })), other_);
  });
}

TEST_F(Capture, TwoAtOnceKeepApart) {
  Graph inner;
  const Graph outer = capture(stream_, [&] {
    use_temporary(stream_, kMiB);
    inner = capture(other_, [&] {
      for (const size_t bytes : kSizes) {
        use_temporary(other_, bytes);
        use_temporary(stream_, bytes);
      }
    });
  });
  const Executable first = instantiate(outer);
  const Executable second = instantiate(inner);
  replay(first, stream_, 10);
  replay(second, other_, 10);
}

TEST_F(Capture, CallsThatAreLegalDuringItDoNotBreakIt) {
  Block outside(1000);
  void* pinned = *allocator().allocate_host(1000);
  use_temporary(other_, 20 * kMiB);
  const Executable graph = instantiate(capture(stream_, [&] {
    use_temporary(stream_, kMiB);
    outside.free();
    allocator().deallocate_host(pinned);
    EXPECT_GT(stats().graph_bytes, 0U);
    EXPECT_GT(device_count(DeviceType::CUDA), 0);
    EXPECT_OK(device_info(device()).error());
    EXPECT_OK(reset_peak_stats(device()));
    EXPECT_OK(set_out_of_memory_handler(device(), nullptr));
    EXPECT_OK(trim(device()));
    EXPECT_OK(set_memory_limit(device(), 256 * kMiB));
    EXPECT_EQ(allocator().allocate_async(kGiB, 0, stream_).error(), Error::MemoryAllocationFailed);
    use_temporary(stream_, 2 * kMiB);
  }));
  replay_among_bystanders(graph);
}

TEST_F(Capture, AnotherThreadsStreamOrderedCallsDoNotBreakIt) {
  const OwnedStream third;
  Block(20 * kMiB).use(third);
  const Block input(1000);
  // The capture does not use the pool, so the pool cannot know of it.
  const Graph graph = capture(stream_, [&] {
    backend().fill(stream_, input.data(), input.size(), 1);
    std::thread([&] {
      backend().enter_thread();
      for (const size_t bytes : kSizes) {
        scribble(other_, bytes);
        BoundStream bound = bind(third);
        Block block(bound, 4 * bytes);
        EXPECT_OK(allocator().declare_use(block.data(), 0, other_));
        block.free(bound);
      }
    }).join();
  });
  EXPECT_NE(graph, nullptr);
}

TEST_F(Capture, CopiesWithPinnedMemoryReplay) {
  auto* host = static_cast<uint8_t*>(*allocator().allocate_host(512));
  const Executable graph = instantiate(capture(stream_, [&] {
    Block block(stream_, 512);
    uint8_t* data = block.data();
    EXPECT_OK(allocator().copy_host_to_device_async(data, host, 256, 0, stream_));
    EXPECT_OK(allocator().copy_device_to_device_async(data + 256, data, 256, 0, stream_));
    EXPECT_OK(allocator().copy_device_to_host_async(host + 256, data + 256, 256, 0, stream_));
    block.free(stream_);
  }));
  for (const int value : {1, 2}) {
    backend().note_host_write(host, 256);
    std::memset(host, value, 256);
    replay(graph, stream_);
    backend().synchronize(stream_);
    EXPECT_EQ(host[511], value);
  }
  allocator().deallocate_host(host);
}

TEST_F(Capture, AnAnnouncedOneIsSafeOnABoundStream) {
  BoundStream bound = bind(stream_);
  const auto work = [&] {
    for (const size_t bytes : kSizes) {
      Block block(bound, bytes);
      block.use(stream_);
      block.free(bound);
    }
  };
  work();
  bound.begin_capture();
  const Executable graph = instantiate(capture(stream_, work));
  bound.end_capture();
  replay(graph, other_, 10);
  work();
  backend().synchronize(other_);
  replay_among_bystanders(graph);
}

TEST_F(Capture, AStreamMayBeUnboundDuringItButNotBound) {
  BoundStream bound = bind(stream_);
  Block(bound, kMiB).free(bound);
  bound.begin_capture();
  replay_among_bystanders(instantiate(capture(stream_, [&] {
    Block block(bound, kMiB);
    block.use(stream_);
    bound = {};
    EXPECT_EQ(BoundStream::bind(device(), stream_).error(), Error::InvalidState);
    block.free(stream_);
  })));
}

using PooledCapture = PooledContract;

TEST_F(PooledCapture, AStreamReusesWhatItFreedInTheSameCapture) {
  const Graph graph = capture(stream_, [&] {
    for (int round = 0; round < 50; ++round) {
      use_temporary(stream_, 8 * kMiB);
    }
  });
  EXPECT_LE(stats().reserved_bytes, 16 * kMiB);
  replay_among_bystanders(instantiate(graph));
}

TEST_F(PooledCapture, AtTheLimitItWaitsForPendingMemory) {
  ASSERT_OK(set_memory_limit(device(), 64 * kMiB));
  delay(other_);
  use_temporary(other_, 48 * kMiB);
  replay(instantiate(capture(stream_, [&] { use_temporary(stream_, 48 * kMiB); })), stream_);
}

TEST_F(PooledCapture, ABrokenOneGivesItsMemoryBack) {
  CUstream stream = Stream(stream_).handle();
  EXPECT_CUDA(cu().begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  use_temporary(stream_, kMiB);
  Block block(stream_, kMiB);
  EXPECT_NE(cu().stream_synchronize(stream), CUDA_SUCCESS);
  block.free(stream_);
  CUgraph graph = nullptr;
  EXPECT_EQ(cu().end_capture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_EQ(trim_down_to(0), 0U);
  use_temporary(stream_, kMiB);
}

TEST_F(PooledCapture, FreesWithNoStreamBreakNoneAndDoNotGrowThePoolForEver) {
  for (int round = 0; round < 40; ++round) {
    Block block(stream_, 64 * kMiB);
    capture(other_, [&] { block.free(); });
  }
  EXPECT_LE(stats().peak_reserved_bytes, kGiB + 256 * kMiB);
}

TEST_F(PooledCapture, OutsideBlocksFreedInManyDoNotGrowThePoolForEver) {
  for (int round = 0; round < 40; ++round) {
    Block block(stream_, 64 * kMiB);
    capture(stream_, [&] { block.free(stream_); });
    backend().synchronize_device();
    while (stats().graph_bytes != 0) {
      std::this_thread::yield();
    }
  }
  EXPECT_LE(stats().peak_reserved_bytes, kGiB + 256 * kMiB);
}

}  // namespace
}  // namespace millpond::test
