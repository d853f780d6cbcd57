// Random programs that are right only by PyTorch's rules. The same ones run on PyTorch's own
// allocator, which shows that they keep those rules.

#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "fixture.h"
#include "support/contexts.h"

namespace millpond::test {
namespace {

/// Makes tensors on some streams, reads them on others and drops them, mostly with no
/// `record_stream`. In return the making stream waits for those readers before it allocates again.
class RandomProgram {
 public:
  RandomProgram(uint32_t seed, std::vector<CUDAStream> streams)
      : dice_(seed), streams_(std::move(streams)), debts_(streams_.size()) {}

  void run(int steps) {
    for (int step = 0; step < steps; ++step) {
      const size_t roll = pick(100);
      if (roll < 35 && live_.size() < kMostTensors && live_bytes() < kMostBytes) {
        make();
      } else if (roll < 62) {
        read();
      } else if (roll < 88) {
        drop();
      } else if (roll < 95) {
        take_memory_elsewhere();
      } else if (roll < 99) {
        backend().synchronize(any_stream().stream());
      } else if (pick(3) == 0) {
        caching::emptyCache();
      }
    }
    while (!live_.empty()) {
      drop();
    }
  }

  static constexpr size_t kMostTensors = 24;
  static constexpr size_t kMostBytes = 128 * kMiB;
  static constexpr size_t kLargest = 32 * kMiB;

 private:
  struct Held {
    Tensor tensor;
    size_t maker;
    /// Those that were not recorded.
    std::set<size_t> readers;
  };

  size_t pick(size_t count) { return dice_() % count; }
  CUDAStream any_stream() { return streams_[pick(streams_.size())]; }
  size_t any_size() { return 1 + pick(kLargest >> (pick(3) * pick(7))); }

  [[nodiscard]] size_t live_bytes() const {
    return std::transform_reduce(live_.begin(), live_.end(), size_t{0}, std::plus(),
                                 [](const Held& held) { return held.tensor.size; });
  }

  void make() {
    const size_t maker = pick(streams_.size());
    for (const size_t reader : std::exchange(debts_[maker], {})) {
      order(streams_[reader], streams_[maker]);
    }
    const TagScope tag(pick(8) == 0 ? "some" : nullptr);
    live_.push_back({Tensor(streams_[maker], any_size()), maker, {}});
  }

  void read() {
    if (live_.empty()) {
      return;
    }
    Held& held = live_[pick(live_.size())];
    const size_t reader = pick(streams_.size());
    order(streams_[held.maker], streams_[reader]);
    if (pick(4) == 0) {
      caching::recordStream(held.tensor.data, streams_[reader]);
    } else {
      held.readers.insert(reader);
    }
    held.tensor.touch(streams_[reader], false);
  }

  void drop() {
    if (live_.empty()) {
      return;
    }
    std::swap(live_[pick(live_.size())], live_.back());
    debts_[live_.back().maker].merge(live_.back().readers);
    const auto free = [this, current = any_stream()] {
      const CUDAStreamGuard guard(current);
      live_.pop_back();
    };
    pick(8) != 0 ? free() : on_another_thread(free);
  }

  // Another library, on any stream or on none, that waits for nothing.
  void take_memory_elsewhere() {
    const Stream stream = any_stream().stream();
    const size_t size = any_size();
    if (pick(2) == 0) {
      use_temporary(stream, size);
    } else {
      Block(size).fill(stream);
    }
  }

  std::mt19937 dice_;
  std::vector<CUDAStream> streams_;
  /// For each stream, the readers that it must wait for before it allocates.
  std::vector<std::set<size_t>> debts_;
  std::vector<Held> live_;
};

using PyTorchRandom = PyTorch;

TEST_F(PyTorchRandom, ProgramsHaveNoRaceAtAnyLag) {
  const OwnedStream external;
  const OwnedContext green(ContextKind::Green);
  const std::vector streams{c10::cuda::getDefaultCUDAStream(0), first_, second_,
                            as_external(external)};
  const std::array<size_t, 5> lags{0, 4, 20, 100, fake_cuda::kEndlessLag};
  int met_the_limit = 0;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    fake_cuda::set_lag(lags.at(seed % lags.size()));
    const auto run = [&] { RandomProgram(seed, streams).run(600); };
    switch (seed % 4) {
      case 0:
        // Far less than the streams would hold if they did not share.
        EXPECT_OK(set_memory_limit(device(), RandomProgram::kMostBytes * 5 / 2));
        EXPECT_OK(reset_peak_stats(device()));
        run();
        met_the_limit +=
            stats().peak_reserved_bytes + RandomProgram::kLargest > stats().limit_bytes ? 1 : 0;
        EXPECT_OK(set_memory_limit(device(), kNoLimit));
        break;
      case 1:
        green.run(run);
        break;
      case 2: {
        const PoolScope scope({0, seed});
        run();
        break;
      }
      default:
        run();
    }
    EXPECT_EQ(backend().take_faults().substr(0, 200), "");
    caching::emptyCache();
    EXPECT_OK(trim(device()));
  }
  fake_cuda::set_lag(fake_cuda::kEndlessLag);
  EXPECT_TRUE(met_the_limit >= 3 || !is_on_millpond()) << met_the_limit;
}

// Each has streams of its own, or it could not know which readers to wait for.
TEST_F(PyTorchRandom, ProgramsRunSideBySide) {
  fake_cuda::set_lag(30);
  std::vector<std::thread> threads;
  for (uint32_t seed = 0; seed < 4; ++seed) {
    const std::vector streams{c10::cuda::getStreamFromPool(), c10::cuda::getStreamFromPool()};
    threads.emplace_back([=] {
      backend().enter_thread();
      RandomProgram(seed, streams).run(3000);
    });
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
  fake_cuda::set_lag(fake_cuda::kEndlessLag);
}

}  // namespace
}  // namespace millpond::test
