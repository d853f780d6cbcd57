// Private pools while another thread is inside a miss.

#include <future>
#include <random>

#include "fixture.h"
#include "runtime/introspection.h"
#include "source_allocator.h"

namespace millpond::test {
namespace {

std::future<void> start(const std::function<void()>& work) {
  return std::async(std::launch::async, [work] {
    backend().enter_thread();
    work();
  });
}

bool ends_within(const std::future<void>& thread, std::chrono::milliseconds time) {
  return thread.wait_for(time) == std::future_status::ready;
}

/// Runs `other` while `held` is inside its first such driver call. False if `other` had to wait.
bool runs_beside(const char* call, const std::function<void()>& held,
                 const std::function<void()>& other) {
  fake_cuda::Hold hold(call);
  const std::future<void> first = start([&] { hold.run(held); });
  while (!hold.is_holding() && !ends_within(first, std::chrono::milliseconds(1))) {
  }
  EXPECT_TRUE(hold.is_holding());
  const std::future<void> second = start(other);
  const bool ended = ends_within(second, std::chrono::seconds(5));
  hold.release();
  return ended;
}

using PyTorchPoolThreads = PyTorch;

// Both streams have one handle, and both are alive.
TEST_F(PyTorchPoolThreads, APerThreadStreamKeepsItsPlaceDuringItsMiss) {
  const auto source = std::make_shared<SourceAllocator>();
  caching::createOrIncrefPool(0, kPool, source);
  {
    const PoolScope scope;
    const auto step = [] { const Tensor tensor(as_external(per_thread_stream()), 4 * kMiB); };
    runs_beside("cuMemAlloc", step, step);
    size_t bytes = 0;
    for (const caching::SegmentInfo& segment : caching::snapshot(kPool).segments) {
      bytes += segment.total_size;
    }
    EXPECT_EQ(bytes, 8 * kMiB);
  }
  caching::releasePool(0, kPool);
  caching::emptyCache();
  EXPECT_EQ(source->segments, 0);
}

TEST_F(PyTorchPoolThreads, AHitInAPoolWaitsForNoMissOutsideIt) {
  caching::beginAllocateToPool(0, kPool, [&](cudaStream_t each) { return each == first_; });
  const auto hit = [&] { const Tensor tensor(first_, 4 * kMiB); };
  hit();
  EXPECT_TRUE(runs_beside(
      "cuMemCreate", [&] { const Tensor tensor(second_, 64 * kMiB); }, hit));
  caching::endAllocateToPool(0, kPool);
  caching::releasePool(0, kPool);
}

// Each thread has a stream of its own. The pool is released and taken up again under their blocks.
TEST_F(PyTorchPoolThreads, WorkSideBySide) {
  fake_cuda::set_lag(30);
  const auto churn = [](uint32_t seed, CUDAStream stream) {
    std::mt19937 random(seed);
    std::vector<Tensor> tensors;
    for (int step = 0; step < 1500; ++step) {
      const TagScope tag(random() % 8 == 0 ? "side by side" : nullptr);
      tensors.emplace_back(stream, 1 + random() % (size_t{64} << random() % 18));
      if (tensors.size() > 12) {
        tensors.erase(tensors.begin() + static_cast<ptrdiff_t>(random() % tensors.size()));
      }
    }
  };
  const std::array threads{start([&] { churn(1, first_); }), start([&] { churn(2, second_); }),
                           start([&] { churn(3, third_); })};
  for (const std::future<void>& thread : threads) {
    do {
      const PoolScope scope;
      ends_within(thread, std::chrono::milliseconds(1));
      caching::snapshot(kPool);
      caching::emptyCache();
    } while (!ends_within(thread, std::chrono::milliseconds(0)));
  }
  fake_cuda::set_lag(fake_cuda::kEndlessLag);
  EXPECT_OK(validate_pool(device()));
}

}  // namespace
}  // namespace millpond::test
