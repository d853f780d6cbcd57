#include "contract/contract.h"

namespace millpond::test {
namespace {

constexpr size_t kLimit = 64 * kMiB;

/// How much of a limit equal blocks must fill: its whole pages, less one block and a share for
/// rounding. Without virtual memory that share is also for the ends of segments.
size_t least_filled(size_t limit, size_t block_bytes) {
  if (in_debug_mode()) {
    return limit / 4 * 3;
  }
  const size_t pages = round_down(limit, 2 * kMiB);
  return pages - pages / (device_info(device())->virtual_memory ? 16 : 8) - block_bytes;
}

class Limit : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    ASSERT_OK(set_memory_limit(device(), kLimit));
  }

  /// Installs a handler, which lasts until the test ends.
  void on_out_of_memory(std::function<bool(const OutOfMemoryReport&)> handler) {
    handler_ = std::move(handler);
    const auto call = [](const OutOfMemoryReport& report, void* self) {
      return static_cast<Limit*>(self)->handler_(report);
    };
    ASSERT_OK(set_out_of_memory_handler(device(), call, this));
  }

 private:
  std::function<bool(const OutOfMemoryReport&)> handler_;
};

TEST_F(Limit, RunningOutGivesABreakdownAndTheNextRequestWorks) {
  const Block held(40 * kMiB);
  for (const Route route : kRoutes) {
    Client client(route, stream_);
    EXPECT_EQ(client.allocate(30 * kMiB).error(), Error::MemoryAllocationFailed);
    for (const char* part : {"requested", "30.00 MiB", "live", "40.00 MiB", "cached", "pending",
                             "limit", "64.00 MiB", "free"}) {
      EXPECT_TRUE(mentions(last_error_message(), part));
    }
    client.take(1000).use(stream_);
  }
}

TEST_F(Limit, ReservedMemoryNeverPassesItAndMostOfItCanBeUsed) {
  for (const size_t limit : {kLimit, 37 * kMiB + 1, 9 * kMiB}) {
    for (const size_t bytes : {size_t{60'000}, kMiB}) {
      ASSERT_OK(set_memory_limit(device(), limit));
      ASSERT_OK(reset_peak_stats(device()));
      const std::vector<Block> blocks = exhaust(stream_, bytes);
      EXPECT_EQ(stats().limit_bytes, limit);
      EXPECT_LE(stats().peak_reserved_bytes, limit);
      EXPECT_GE(blocks.size() * bytes, least_filled(limit, bytes));
    }
  }
}

using PooledLimit = PooledContract;

TEST_F(PooledLimit, AllThatIsCachedOrPendingIsUsedBeforeARefusal) {
  ASSERT_OK(set_memory_limit(device(), kLimit));
  for (const Route freed_by : kRoutes) {
    for (const Route taken_by : kRoutes) {
      Client giver(freed_by, stream_);
      std::vector<Block> blocks = exhaust(stream_, freed_by == taken_by ? 64 * kKiB : 3 * kMiB);
      backend().delay(stream_, std::chrono::milliseconds(5));
      blocks.back().check(stream_);
      for (Block& block : blocks) {
        giver.give_back(block);
      }
      Client(taken_by, other_).take(kLimit - kMiB).use(other_);
    }
  }
}

TEST_F(Limit, LoweringItTrimsOrIsRefusedAndRaisingItMakesRoom) {
  Block block(stream_, 40 * kMiB);
  block.use(stream_);
  EXPECT_EQ(set_memory_limit(device(), 32 * kMiB), Error::InvalidState);
  EXPECT_EQ(stats().limit_bytes, kLimit);

  block.free(stream_);
  EXPECT_OK(set_memory_limit(device(), 0));
  EXPECT_EQ(stats().reserved_bytes, 0U);
  EXPECT_EQ(allocator().allocate(1, 0).error(), Error::MemoryAllocationFailed);

  EXPECT_OK(set_memory_limit(device(), kNoLimit));
  use_temporary(stream_, 2 * kLimit);
}

TEST_F(Limit, TheHandlerMayFreeMemoryAndAskForARetry) {
  for (const Route route : kRoutes) {
    Block spare(40 * kMiB);
    spare.use(other_);
    int calls = 0;
    on_out_of_memory([&](const OutOfMemoryReport& report) {
      EXPECT_EQ(report.device, device());
      EXPECT_EQ(report.requested_bytes, 30 * kMiB + 1);
      EXPECT_EQ(report.stats.live_bytes, 40 * kMiB);
      EXPECT_EQ(report.stats.limit_bytes, kLimit);
      EXPECT_GT(report.device_free_bytes, 0U);
      spare.free();
      return ++calls == 1;
    });
    Client(route, stream_).take(30 * kMiB + 1).use(stream_);
    EXPECT_EQ(calls, 1);
  }
}

TEST_F(Limit, TheHandlerMayRaiseIt) {
  on_out_of_memory([](const OutOfMemoryReport& report) {
    return report.retries == 0 && set_memory_limit(report.device, 4 * kLimit) == Error::Ok;
  });
  use_temporary(stream_, 2 * kLimit);
  EXPECT_EQ(stats().limit_bytes, 4 * kLimit);
}

TEST_F(Limit, TheHandlerIsAskedUntilItGivesUpAndNeverFromInsideItself) {
  uint32_t calls = 0;
  on_out_of_memory([&](const OutOfMemoryReport& report) {
    EXPECT_EQ(report.retries, calls++);
    EXPECT_EQ(allocator().allocate(3 * kLimit, 0).error(), Error::MemoryAllocationFailed);
    return calls < 3;
  });
  EXPECT_EQ(allocator().allocate(2 * kLimit, 0).error(), Error::MemoryAllocationFailed);
  EXPECT_TRUE(mentions(last_error_message(), "128.00 MiB"));
  EXPECT_EQ(calls, 3U);

  EXPECT_OK(set_out_of_memory_handler(device(), nullptr));
  EXPECT_EQ(allocator().allocate(2 * kLimit, 0).error(), Error::MemoryAllocationFailed);
  EXPECT_EQ(calls, 3U);
}

}  // namespace
}  // namespace millpond::test
