// Private pools that are rewound to any checkpoint, beside tensors outside them.

#include <random>

#include "fixture.h"
#include "runtime/introspection.h"
#include "source_allocator.h"

namespace millpond::test {
namespace {

class PyTorchRewinds : public PyTorch {
 protected:
  struct Saved {
    std::shared_ptr<caching::AllocatorState> state;
    std::vector<fake_cuda::Range> blocks;
  };

  void save() {
    restored_.clear();
    Saved& saved = saved_.emplace_back(Saved{caching::getCheckpointState(0, kPool)});
    for (const Tensor& tensor : inside_) {
      saved.blocks.push_back({tensor.data.get(), tensor.size});
    }
  }

  // The oracle finds any of those bytes that a tensor outside the pool has too.
  void rewind(const Saved& saved) {
    inside_.clear();
    restored_.clear();
    synchronize();
    restored_ = caching::setCheckpointPoolState(0, saved.state).dataptrs_allocd;
    EXPECT_EQ(restored_.size(), saved.blocks.size());
    EXPECT_CUDA(fake_cuda::launch(first_, {}, saved.blocks));
    for (Tensor& tensor : outside_) {
      tensor.touch(third_, true);
    }
    synchronize();
    EXPECT_OK(validate_pool(device()));
  }

  static void expect_a_true_snapshot() {
    size_t address = 0;
    std::unordered_set<void*> live;
    for (const caching::SegmentInfo& segment : caching::snapshot(kPool).segments) {
      EXPECT_GE(segment.address, std::exchange(address, segment.address));
      for (const caching::BlockInfo& block : segment.blocks) {
        if (block.allocated) {
          live.insert(reinterpret_cast<void*>(address));  // NOLINT(performance-no-int-to-ptr)
        }
        address += block.size;
      }
    }
    EXPECT_TRUE(caching::checkPoolLiveAllocations(0, kPool, live));
  }

  void step(std::mt19937& random, bool uses_a_tag) {
    const size_t size = 1 + random() % (size_t{1} << (random() % 2 == 0 ? 25 : 8 + random() % 17));
    const size_t action = random() % 100;
    const TagScope tag(uses_a_tag && random() % 3 == 0 ? "rewound" : nullptr);
    const auto drop_one = [&](std::vector<Tensor>& tensors) {
      tensors.erase(tensors.begin() + static_cast<ptrdiff_t>(random() % tensors.size()));
    };
    if (action < 30) {
      inside_.emplace_back(random() % 4 == 0 ? second_ : first_, size);
    } else if (action < 58 && !inside_.empty()) {
      drop_one(inside_);
    } else if (action < 74) {
      outside_.emplace_back(third_, size);
    } else if (action < 90 && !outside_.empty()) {
      drop_one(outside_);
    } else if (action < 92) {
      caching::emptyCache();
    } else if (action < 95) {
      save();
    } else if (action < 98 && !saved_.empty()) {
      rewind(saved_[random() % saved_.size()]);
    } else {
      expect_a_true_snapshot();
    }
  }

  std::vector<Tensor> inside_;
  std::vector<Tensor> outside_;
  std::vector<Saved> saved_;
  std::vector<c10::DataPtr> restored_;
};

TEST_F(PyTorchRewinds, GiveBackTheSameBlocksAndShareNoByte) {
  for (uint32_t seed = 0; seed < 8 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const auto source = std::make_shared<SourceAllocator>();
    caching::createOrIncrefPool(0, kPool, seed % 4 == 1 ? source : nullptr);
    caching::beginAllocateToPool(0, kPool, [&](cudaStream_t stream) { return stream != third_; });
    std::mt19937 random(seed);
    for (int count = 0; count < 800; ++count) {
      step(random, seed % 3 == 0);
    }
    caching::endAllocateToPool(0, kPool);
    caching::releasePool(0, kPool);
    caching::releasePool(0, kPool);

    // Blocks outlive their pool, while others take the rest of its memory.
    for (; inside_.size() > 1; inside_.pop_back()) {
      outside_.emplace_back(third_, 1 + random() % (size_t{256} << random() % 12));
      expect_a_true_snapshot();
      caching::emptyCache();
      ASSERT_OK(validate_pool(device()));
    }
    inside_.clear();
    restored_.clear();
    outside_.clear();
    saved_.clear();
    caching::emptyCache();
    EXPECT_EQ(source->segments, 0);
  }
}

using PyTorchSource = PyTorch;

TEST_F(PyTorchSource, GetsTheMemoryThatThePoolHasCached) {
  { const Tensor cached(first_, 12 * kGiB); }
  caching::createOrIncrefPool(0, kPool, std::make_shared<SourceAllocator>());
  {
    const PoolScope scope;
    EXPECT_NO_THROW(Tensor(first_, 6 * kGiB));
    EXPECT_THROW(Tensor(first_, 20 * kGiB), c10::OutOfMemoryError);
  }
  caching::releasePool(0, kPool);
}

}  // namespace
}  // namespace millpond::test
