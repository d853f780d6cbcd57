// A miss on one GPU holds up no free on another.

#include <algorithm>

#include "contract/contract.h"
#include "support/cuda_backend.h"
#include "support/held_call.h"

namespace millpond::test {
namespace {

constexpr size_t kQuarter = 16 * kMiB;

Device gpu(DeviceIndex index) { return {DeviceType::CUDA, index}; }

void make_current(DeviceIndex index) {
  CUcontext context = nullptr;
  EXPECT_CUDA(cuDevicePrimaryCtxRetain(&context, index));
  EXPECT_CUDA(cuCtxSetCurrent(context));
  EXPECT_CUDA(cuDevicePrimaryCtxRelease(index));
}

void* take_on(DeviceIndex index, size_t bytes) {
  return Block(allocator().allocate(bytes, index), bytes).release();
}

/// The last block fits the limit only by moving the pages of two holes.
std::vector<void*> blocks_with_moved_pages(DeviceIndex index) {
  EXPECT_OK(set_memory_limit(gpu(index), 4 * kQuarter));
  std::array<void*, 4> quarters{};
  for (void*& quarter : quarters) {
    quarter = take_on(index, kQuarter);
  }
  allocator().deallocate(quarters[0], index);
  allocator().deallocate(quarters[2], index);
  void* moved = take_on(index, 2 * kQuarter);
  EXPECT_OK(set_memory_limit(gpu(index), kNoLimit));
  return {quarters[1], quarters[3], moved};
}

std::vector<void*> ordinary_blocks(DeviceIndex index) {
  return {take_on(index, kSizes[0]), take_on(index, kSizes[1]), take_on(index, kSizes[2])};
}

class TwoGpus : public VirtualContract {
 protected:
  enum class Index : bool { Right, Unknown };

  static void expect_no_wait(std::vector<void*> (*make_blocks)(DeviceIndex), Index given) {
    ASSERT_GE(device_count(DeviceType::CUDA), 2);
    for (const DeviceIndex owner : {DeviceIndex{0}, DeviceIndex{1}}) {
      const auto busy = static_cast<DeviceIndex>(1 - owner);
      const DeviceIndex index = given == Index::Right ? owner : DeviceIndex{-1};
      const auto free_with = [&](DeviceIndex current) {
        return [=](void* block) {
          make_current(current);
          allocator().deallocate(block, index);
        };
      };
      SCOPED_TRACE(testing::Message() << "blocks of GPU " << int{owner});
      expect_no_wait_for(busy, make_blocks(owner), free_with(owner));
      expect_no_wait_for(busy, make_blocks(owner), free_with(busy));
      expect_no_wait_for(busy, make_blocks(owner), [&](void* block) {
        make_current(owner);
        allocator().deallocate_async(block, index, Stream());
      });
    }
  }

 private:
  static void expect_no_wait_for(DeviceIndex busy, const std::vector<void*>& blocks,
                                 const std::function<void(void*)>& free) {
    const auto free_all = [&] { std::ranges::for_each(blocks, free); };
    if (HasFailure()) {
      free_all();
    } else {
      HeldCall miss("cuMemCreate", 1,
                    [&] { allocator().deallocate(take_on(busy, kQuarter), busy); });
      EXPECT_TRUE(miss.lets_through(free_all));
    }
    backend().enter_thread();
    for (const Device each : {gpu(0), gpu(1)}) {
      EXPECT_OK(trim(each));
      EXPECT_EQ(pool_stats(each)->reserved_bytes, 0U);
    }
  }
};

TEST_F(TwoGpus, AFreeWithItsIndexDoesNotWaitForTheOther) {
  expect_no_wait(ordinary_blocks, Index::Right);
}

TEST_F(TwoGpus, AFreeWithNoIndexDoesNotWaitForTheOther) {
  expect_no_wait(ordinary_blocks, Index::Unknown);
}

TEST_F(TwoGpus, AFreeOfMovedPagesWithItsIndexDoesNotWaitForTheOther) {
  expect_no_wait(blocks_with_moved_pages, Index::Right);
}

TEST_F(TwoGpus, AFreeOfMovedPagesWithNoIndexDoesNotWaitForTheOther) {
  expect_no_wait(blocks_with_moved_pages, Index::Unknown);
}

}  // namespace
}  // namespace millpond::test
