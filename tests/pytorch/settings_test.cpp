// The settings of the allocator and of a `MemPool`, and the counters that show them.

#include "settings.h"

#include <c10/core/AllocatorConfig.h>

#include "fixture.h"
#include "source_allocator.h"

namespace millpond::test {
namespace {

int64_t reserved() { return caching::getDeviceStats(0).reserved_bytes[0].current; }

TEST_F(PyTorch, APoolThatDoesNotSplitGivesEachTensorAWholeSegment) {
  for (const auto& source : {std::make_shared<SourceAllocator>(), {}}) {
    caching::createOrIncrefPool(0, kPool, source);
    caching::setNoSplit(0, kPool);
    std::vector<Tensor> tensors;
    {
      const PoolScope scope;
      const void* large = Tensor(first_, 16 * kMiB).data.get();
      EXPECT_NE(Tensor(second_, 16 * kMiB).data.get(), large);
      for (const size_t size : {4 * kMiB, 4 * kMiB, size_t{100}, size_t{100}}) {
        tensors.emplace_back(first_, size);
      }
      EXPECT_EQ(tensors[0].data.get(), large);
    }
    const std::vector<caching::SegmentInfo> segments = caching::snapshot(kPool).segments;
    EXPECT_EQ(segments.size(), 5);
    for (const caching::SegmentInfo& segment : segments) {
      EXPECT_EQ(segment.blocks.size(), 1);
    }
    caching::releasePool(0, kPool);
    tensors.erase(tensors.begin() + 1, tensors.end());
    caching::emptyCache();
    EXPECT_TRUE(source == nullptr || source->segments == 1);
    tensors.clear();
    caching::emptyCache();
    EXPECT_EQ(reserved(), 0);
  }
}

// Symmetric memory needs each rank to choose the same segment, and ranks collect garbage apart.
TEST_F(PyTorch, APoolThatDoesNotSplitReusesSegmentsWhateverTheOrderOfTheirFrees) {
  caching::createOrIncrefPool(0, kPool, std::make_shared<SourceAllocator>());
  caching::setNoSplit(0, kPool);
  const void* oldest = nullptr;
  for (const size_t freed_first : {0U, 1U, 0U}) {
    const PoolScope scope;
    std::array tensors{Tensor(first_, 4 * kMiB), Tensor(first_, 4 * kMiB)};
    oldest = oldest != nullptr ? oldest : tensors[0].data.get();
    EXPECT_EQ(tensors[0].data.get(), oldest);
    tensors.at(freed_first).data.clear();
    tensors.at(1 - freed_first).data.clear();
  }
  caching::releasePool(0, kPool);
  caching::emptyCache();
}

TEST_F(PyTorch, SoDoesAPoolThatSplitsTheSegmentsOfItsOwnAllocator) {
  caching::createOrIncrefPool(0, kPool, std::make_shared<SourceAllocator>());
  for (const size_t size : {kMiB / 2, 4 * kMiB, 30 * kMiB}) {
    std::set<const void*> chosen;
    std::array<size_t, 3> order{0, 2, 4};
    const PoolScope scope;
    std::vector<Tensor> tensors;
    tensors.reserve(6);
    for (int count = 0; count < 6; ++count) {
      tensors.emplace_back(first_, size);
    }
    do {
      for (const size_t index : order) {
        tensors[index].data.clear();
      }
      for (const size_t index : {0U, 2U, 4U}) {
        tensors[index] = Tensor(first_, size);
      }
      chosen.insert(tensors[0].data.get());
    } while (std::ranges::next_permutation(order).found);
    EXPECT_EQ(chosen.size(), 1U) << size;
  }
  caching::releasePool(0, kPool);
  caching::emptyCache();
}

TEST_F(PyTorch, OnlyAPoolThatSaysSoLendsItsMemoryWhenTheDeviceRunsOut) {
  for (const auto& source : {std::make_shared<SourceAllocator>(), {}}) {
    caching::setMemoryFraction(1.0 / 256, 0);
    caching::createOrIncrefPool(0, kPool, source);
    const void* kept = (PoolScope(), Tensor(first_, 48 * kMiB)).data.get();
    EXPECT_THROW(Tensor(first_, 20 * kMiB), c10::OutOfMemoryError);
    caching::setUseOnOOM(0, kPool, true);
    {
      const std::array borrowers{Tensor(first_, 20 * kMiB), Tensor(first_, 20 * kMiB)};
      EXPECT_EQ(borrowers[0].data.get(), kept);
      EXPECT_THROW(Tensor(first_, 20 * kMiB), c10::OutOfMemoryError);
    }
    EXPECT_THROW(Tensor(second_, 20 * kMiB), c10::OutOfMemoryError);
    EXPECT_EQ((PoolScope(), Tensor(first_, 48 * kMiB)).data.get(), kept);
    EXPECT_THROW((PoolScope(), Tensor(first_, source != nullptr ? 50 * kMiB : 66 * kMiB)),
                 c10::OutOfMemoryError);
    caching::releasePool(0, kPool);
    caching::emptyCache();
  }
}

TEST_F(PyTorch, TheCountersOfReservedMemoryCoverAPoolsOwnAllocator) {
  caching::resetAccumulatedStats(0);
  caching::resetPeakStats(0);
  caching::createOrIncrefPool(0, kPool, std::make_shared<SourceAllocator>());
  {
    const Tensor plain(first_, 100);
    const PoolScope scope;
    const Tensor own(first_, 8 * kMiB);
    EXPECT_EQ(reserved(), 10 * kMiB);
  }
  caching::releasePool(0, kPool);
  caching::emptyCache();
  const caching::DeviceStats counts = caching::getDeviceStats(0);
  const c10::CachingAllocator::Stat bytes = counts.reserved_bytes[0];
  EXPECT_EQ((std::array{bytes.current, bytes.peak, bytes.allocated, bytes.freed}),
            (std::array<int64_t, 4>{0, 10 * kMiB, 10 * kMiB, 10 * kMiB}));
  EXPECT_EQ((std::array{counts.segment[0].peak, counts.num_device_alloc, counts.num_device_free}),
            (std::array<int64_t, 3>{2, 2, 2}));
}

TEST_F(PyTorch, WithCachingOffATensorIsTheDriversAndMayOutliveTheSetting) {
  std::optional<Tensor> cached(std::in_place, first_, kMiB);
  const uint64_t frees = fake_cuda::call_count("cuMemFree");
  caching::enable(false);
  std::optional<Tensor> plain(std::in_place, first_, 64 * kMiB);
  EXPECT_EQ(reserved(), 2 * kMiB);
  caching::recordStream(plain->data, second_);
  cached.reset();
  caching::enable(true);
  plain.reset();
  EXPECT_EQ(fake_cuda::call_count("cuMemFree"), frees + 1);
}

TEST_F(PyTorch, TheFractionInTheSettingsOnlyLowersThePoolsLimit) {
  const size_t half = device_info(device())->total_bytes / 2;
  c10::CachingAllocator::setAllocatorSettings("per_process_memory_fraction:0.5");
  for (const size_t limit : {half / 2, kNoLimit}) {
    EXPECT_OK(set_memory_limit(device(), limit));
    torch::apply_settings(0);
    EXPECT_EQ(stats().limit_bytes, std::min(limit, half));
  }
  c10::CachingAllocator::setAllocatorSettings("per_process_memory_fraction:1");
  caching::setMemoryFraction(1, 0);
}

TEST_F(PyTorch, ASettingWithNoEffectWarnsOnce) {
  struct Warnings : c10::WarningHandler {
    void process(const c10::Warning& warning) override { texts.push_back(warning.msg()); }
    std::vector<std::string> texts;
  } warnings;
  const c10::WarningUtils::WarningHandlerGuard guard(&warnings);
  for (int time = 0; time < 2; ++time) {
    c10::CachingAllocator::setAllocatorSettings(
        "roundup_power2_divisions:[256:1,>:8],per_process_memory_fraction:1");
  }
  ASSERT_EQ(warnings.texts.size(), 1);
  EXPECT_TRUE(mentions(warnings.texts[0], "roundup_power2_divisions has no effect"));
}

}  // namespace
}  // namespace millpond::test
