#include <millpond/adapters/pmr.h>

#include "adapters/refusal.h"
#include "contract/contract.h"

namespace millpond::test {
namespace {

/// The resource for the host side of the backend's device.
class Pmr : public Contract {
 protected:
  static size_t live_bytes() {
    return (device().is_cpu() ? pool_stats(device()) : pinned_stats())->live_bytes;
  }

  std::pmr::memory_resource* resource_ = device().is_cpu() ? cpu_resource() : pinned_resource();
};

TEST_F(Pmr, AGrowingVectorLivesInThePool) {
  {
    std::pmr::vector<size_t> numbers(resource_);
    for (size_t number = 0; number < 50'000; ++number) {
      numbers.push_back(number);
    }
    EXPECT_EQ(numbers[12'345], 12'345U);
    EXPECT_GE(live_bytes(), numbers.capacity() * sizeof(size_t));
  }
  EXPECT_EQ(live_bytes(), 0U);
}

TEST_F(Pmr, BlocksAreAlignedAndDistinctEvenWhenEmpty) {
  for (const size_t alignment : {size_t{1}, size_t{4096}, 2 * kMiB}) {
    for (const size_t bytes : {size_t{0}, size_t{1000}}) {
      const std::array blocks{resource_->allocate(bytes, alignment),
                              resource_->allocate(bytes, alignment)};
      EXPECT_NE(blocks[0], blocks[1]);
      for (void* block : blocks) {
        EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % alignment, 0U);
        resource_->deallocate(block, bytes, alignment);
      }
    }
  }
  EXPECT_EQ(live_bytes(), 0U);
}

TEST_F(Pmr, AFailedAllocationThrowsItsCause) {
  EXPECT_TRUE(
      mentions(refusal_of([&] { return resource_->allocate(SIZE_MAX / 4); }), "out of memory"));
  EXPECT_TRUE(mentions(refusal_of([&] { return resource_->allocate(1, 4 * kMiB); }), "alignment"));
}

TEST_F(Pmr, ABadFreeIsLoggedAndNotThrown) {
  int foreign = 0;
  resource_->deallocate(&foreign, sizeof foreign);
  EXPECT_TRUE(mentions(log_.take_text(), "cannot free"));
}

TEST_F(Pmr, EachResourceEqualsOnlyItself) {
  EXPECT_TRUE(cpu_resource()->is_equal(*cpu_resource()));
  EXPECT_FALSE(cpu_resource()->is_equal(*pinned_resource()));
  EXPECT_FALSE(resource_->is_equal(*std::pmr::new_delete_resource()));
}

TEST_F(Pmr, AVectorMayDieUnderItsCopy) {
  const Block block(kMiB);
  {
    const Stall stall(stream_);
    std::pmr::vector<uint8_t> source(kMiB, 7, resource_);
    EXPECT_OK(allocator().copy_host_to_device_async(block.data(), source.data(), kMiB, 0, stream_));
    source = std::pmr::vector<uint8_t>(resource_);
    const std::pmr::vector<uint8_t> successor(kMiB, 9, resource_);
  }
  backend().check(stream_, block.data(), kMiB, 7);
}

}  // namespace
}  // namespace millpond::test
