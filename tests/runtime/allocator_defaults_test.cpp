#include <millpond/millpond.h>

#include <numeric>
#include <vector>

#include "support/checks.h"
#include "support/minimal_allocator.h"

namespace millpond::test {
namespace {

class AllocatorDefaults : public testing::Test {
 protected:
  MinimalAllocator minimal_;
  DeviceAllocator& allocator_ = minimal_;
};

TEST_F(AllocatorDefaults, StreamOrderedCallsUseThePlainOnes) {
  const Result<void*> block = allocator_.allocate_async(10, 0, {}, 512);
  ASSERT_OK(block.error());
  EXPECT_EQ(minimal_.live, 1);
  EXPECT_EQ(minimal_.last_alignment, 512U);
  EXPECT_OK(allocator_.declare_use(*block, 0, {}));
  allocator_.deallocate_async(*block, 0, {});
  EXPECT_EQ(minimal_.live, 0);
}

TEST_F(AllocatorDefaults, HostMemoryIsAlignedAndWritable) {
  for (const size_t alignment : {1U, 256U, 1U << 21}) {
    const Result<void*> block = allocator_.allocate_host(1001, alignment);
    ASSERT_OK(block.error());
    EXPECT_EQ(reinterpret_cast<uintptr_t>(*block) % alignment, 0U);
    std::memset(*block, 1, 1001);
    allocator_.deallocate_host(*block);
  }
  EXPECT_EQ(minimal_.live, 0);
}

TEST_F(AllocatorDefaults, HostMemoryRefusesBadRequests) {
  const Result<void*> empty = allocator_.allocate_host(0);
  EXPECT_OK(empty.error());
  EXPECT_EQ(*empty, nullptr);
  allocator_.deallocate_host(nullptr);
  EXPECT_EQ(allocator_.allocate_host(8, 3).error(), Error::InvalidArgument);
  EXPECT_EQ(allocator_.allocate_host(SIZE_MAX).error(), Error::MemoryAllocationFailed);
}

TEST_F(AllocatorDefaults, EveryCopyGoesThroughTheTwoPlainOnes) {
  for (const size_t count : {size_t{1}, size_t{5'000'003}}) {
    std::vector<uint32_t> source(count);
    std::iota(source.begin(), source.end(), 1);
    std::vector<uint32_t> first(count);
    std::vector<uint32_t> second(count);
    std::vector<uint32_t> third(count);
    std::vector<uint32_t> result(count);
    const size_t bytes = count * sizeof(uint32_t);
    minimal_.uploads = minimal_.downloads = 0;
    EXPECT_OK(allocator_.copy_host_to_device_async(first.data(), source.data(), bytes, 0, {}));
    EXPECT_OK(allocator_.copy_device_to_device(second.data(), first.data(), bytes, 0));
    EXPECT_OK(allocator_.copy_device_to_device_async(third.data(), second.data(), bytes, 0, {}));
    EXPECT_OK(allocator_.copy_device_to_host_async(result.data(), third.data(), bytes, 0, {}));
    EXPECT_TRUE(result == source);
    EXPECT_GE(minimal_.uploads, 3);
    EXPECT_EQ(minimal_.downloads, minimal_.uploads);
  }
}

TEST_F(AllocatorDefaults, FailuresArePassedOn) {
  minimal_.outcome = Error::NotSupported;
  char from = 0;
  char to = 0;
  for (const Error error : {allocator_.allocate_async(1, 0, {}).error(),
                            allocator_.copy_host_to_device_async(&to, &from, 1, 0, {}),
                            allocator_.copy_device_to_host_async(&to, &from, 1, 0, {}),
                            allocator_.copy_device_to_device(&to, &from, 1, 0),
                            allocator_.copy_device_to_device_async(&to, &from, 1, 0, {})}) {
    EXPECT_EQ(error, Error::NotSupported);
  }
}

}  // namespace
}  // namespace millpond::test
