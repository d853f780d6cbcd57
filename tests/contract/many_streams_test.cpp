// A miss among thousands of streams looks at few of them, and still finds idle memory.

#include <deque>

#include "contract/contract.h"
#include "fake_cuda/fake_cuda.h"
#include "support/cuda_backend.h"

namespace millpond::test {
namespace {

constexpr size_t kManyStreams = 4000;

/// Streams that each hold frees behind work that has not ended. However many they are, they hold
/// the same bytes in all, so that the pool has the same pages.
class Crowd {
 public:
  Crowd(Route route, size_t count) : streams_(count) {
    std::vector<Block> blocks(kManyStreams);
    for (Block& block : blocks) {
      block = Block(streams_.front(), 256 * kKiB);
    }
    for (const OwnedStream& stream : streams_) {
      clients_.emplace_back(route, stream);
    }
    for (size_t i = 0; i < blocks.size(); ++i) {
      EXPECT_CUDA(fake_cuda::launch(stream(i % count).handle(), {}, {{blocks[i].data(), 1}}));
      clients_[i % count].give_back(blocks[i]);
    }
  }

  [[nodiscard]] Stream stream(size_t index) const { return streams_[index]; }
  Client& client(size_t index) { return clients_[index]; }

 private:
  std::deque<OwnedStream> streams_;
  std::deque<Client> clients_;
};

class ManyStreams : public VirtualContract {
 protected:
  struct Calls {
    uint64_t all = 0;
    /// Without those that make events, which depend on how many earlier misses left behind.
    uint64_t compared = 0;
  };

  static Calls calls_of_a_miss(Route route, size_t streams) {
    EXPECT_EQ(trim_down_to(0), 0U);
    EXPECT_OK(reset_peak_stats(device()));
    const Crowd crowd(route, streams);
    const OwnedStream own;
    const uint64_t pages = fake_cuda::call_count("cuMemCreate");
    const Calls before = calls_so_far();
    const Block block(own, 32 * kMiB);
    const Calls after = calls_so_far();
    EXPECT_GT(fake_cuda::call_count("cuMemCreate"), pages) << "it was no miss";
    return {after.all - before.all, after.compared - before.compared};
  }

  static void expect_a_bounded_miss(Route route) {
    const Calls few = calls_of_a_miss(route, kManyStreams / 10);
    const Calls many = calls_of_a_miss(route, kManyStreams);
    // It looks at 64 streams at most.
    EXPECT_LE(many.all, 64 * 8U);
    // Which streams it meets differs, and so do the calls for each.
    EXPECT_LE(many.compared, few.compared + few.compared / 4);
  }

 private:
  static Calls calls_so_far() {
    const uint64_t all = fake_cuda::call_count();
    return {all, all - fake_cuda::call_count("cuEventCreate")};
  }
};

TEST_F(ManyStreams, AMissAmongRawOnesMakesFewCalls) { expect_a_bounded_miss(Route::Raw); }

TEST_F(ManyStreams, AMissAmongBoundOnesMakesFewCalls) { expect_a_bounded_miss(Route::Bound); }

TEST_F(ManyStreams, IdleMemoryThatAFewHoldIsFound) {
  constexpr size_t kLarge = 128 * kMiB;
  constexpr size_t kHolders = 3;
  Crowd crowd(Route::Bound, kManyStreams);
  const size_t before = stats().reserved_bytes;
  for (size_t round = 0; round < 12; ++round) {
    const auto holder = [&](size_t i) { return (round * kHolders + i + 1) * 1237 % kManyStreams; };
    std::array<Block, kHolders> blocks;
    for (size_t i = 0; i < kHolders; ++i) {
      blocks[i] = crowd.client(holder(i)).take(kLarge);
      blocks[i].use(crowd.stream(holder(i)));
    }
    for (size_t i = 0; i < kHolders; ++i) {
      crowd.client(holder(i)).give_back(blocks[i]);
      backend().synchronize(crowd.stream(holder(i)));
    }
  }
  // Twelve times as much would be taken if none were found.
  EXPECT_LE(stats().peak_reserved_bytes, before + 2 * kHolders * kLarge);
}

}  // namespace
}  // namespace millpond::test
