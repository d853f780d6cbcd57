#include <cstring>

#include "contract/contract.h"
#include "support/host_data.h"

namespace millpond::test {
namespace {

using Copy = Contract;

TEST_F(Copy, BlockingCopiesAreExactAtOddSizesAndOffsets) {
  for (const size_t bytes : {size_t{1}, size_t{4099}, 5 * kMiB + 3}) {
    const Block first(bytes + 7);
    const Block second(bytes + 2);
    const std::vector<uint8_t> sent = pattern(bytes);
    std::vector<uint8_t> received(bytes + 2);
    EXPECT_OK(allocator().copy_host_to_device(second.data(), received.data(), bytes + 2, 0));
    EXPECT_OK(allocator().copy_host_to_device(first.data() + 7, sent.data(), bytes, 0));
    EXPECT_OK(allocator().copy_device_to_device(second.data() + 1, first.data() + 7, bytes, -1));
    EXPECT_OK(allocator().copy_device_to_host(received.data(), second.data(), bytes + 2, 0));
    EXPECT_EQ(std::memcmp(&received[1], sent.data(), bytes), 0);
    EXPECT_EQ(received.front() | received.back(), 0);
  }
}

TEST_F(Copy, ABlockingCopyFollowsTheLegacyStreamAndHasArrivedOnReturn) {
  Block source(4096);
  const Block copy(4096);
  std::vector<uint8_t> host(4096);
  delay({});
  source.fill({});
  EXPECT_OK(allocator().copy_device_to_host(host.data(), source.data(), 4096, 0));
  EXPECT_EQ(host.back(), source.value());

  delay({});
  EXPECT_OK(allocator().copy_host_to_device(copy.data(), host.data(), 4096, 0));
  backend().check(stream_, copy.data(), 4096, source.value());
  backend().synchronize(stream_);

  delay({});
  source.fill({});
  EXPECT_OK(allocator().copy_device_to_device(copy.data(), source.data(), 4096, 0));
  backend().check(stream_, copy.data(), 4096, source.value());
}

TEST_F(Copy, AHeapSourceMayBeReusedAsSoonAsTheCopyIsQueued) {
  for (const size_t bytes : kSizes) {
    const Block block(stream_, bytes);
    std::vector<uint8_t> host = pattern(bytes);
    delay(stream_);
    EXPECT_OK(allocator().copy_host_to_device_async(block.data(), host.data(), bytes, 0, stream_));
    std::memset(host.data(), 0, bytes);
    EXPECT_OK(allocator().copy_device_to_host_async(host.data(), block.data(), bytes, 0, stream_));
    backend().synchronize(stream_);
    EXPECT_TRUE(host == pattern(bytes));
  }
}

// The sizes grow, so that later blocks lie across memory that was pinned at different times.
TEST_F(Copy, PinnedCopiesAreQueuedInOrderWithoutWaiting) {
  for (const size_t bytes : {size_t{501}, 3 * kMiB + 1, 20 * kMiB + 5}) {
    Block first(stream_, bytes);
    Block second(stream_, bytes);
    const Result<void*> source = allocator().allocate_host(bytes);
    const Result<void*> target = allocator().allocate_host(bytes);
    ASSERT_TRUE(source.ok() && target.ok()) << last_error_message();
    const std::vector<uint8_t> sent = pattern(bytes);
    backend().note_host_write(*source, bytes);
    std::memcpy(*source, sent.data(), bytes);
    {
      const Stall stall(stream_);
      DeviceAllocator& api = allocator();
      EXPECT_OK(api.copy_host_to_device_async(first.data(), *source, bytes, 0, stream_));
      EXPECT_OK(api.copy_device_to_device_async(second.data(), first.data(), bytes, 0, stream_));
      EXPECT_OK(api.copy_device_to_host_async(*target, second.data(), bytes, 0, stream_));
    }
    backend().synchronize(stream_);
    EXPECT_EQ(std::memcmp(*target, sent.data(), bytes), 0);
    allocator().deallocate_host(*source);
    allocator().deallocate_host(*target);
  }
}

TEST_F(Copy, NullOrWrappingRangesAreRefusedUnlessEmpty) {
  const Block block(512);
  void* ptr = block.data();
  const auto expect_all = [&](void* dst, const void* src, size_t bytes, Error expected) {
    DeviceAllocator& api = allocator();
    for (const Error error :
         {api.copy_host_to_device(dst, src, bytes, 0), api.copy_device_to_host(dst, src, bytes, 0),
          api.copy_device_to_device(dst, src, bytes, 0),
          api.copy_host_to_device_async(dst, src, bytes, 0, stream_),
          api.copy_device_to_host_async(dst, src, bytes, 0, stream_),
          api.copy_device_to_device_async(dst, src, bytes, 0, stream_)}) {
      EXPECT_EQ(error, expected) << bytes << " bytes";
    }
  };
  expect_all(nullptr, nullptr, 0, Error::Ok);
  expect_all(nullptr, ptr, 1, Error::InvalidArgument);
  expect_all(ptr, nullptr, 1, Error::InvalidArgument);
  expect_all(ptr, block.data() + 256, SIZE_MAX, Error::InvalidArgument);
}

using HostMemory = Contract;

TEST_F(HostMemory, IsAlignedWritableAndFreedOnce) {
  for (const size_t bytes : kSizes) {
    for (const size_t alignment : {size_t{1}, size_t{4096}, 2 * kMiB}) {
      const Result<void*> host = allocator().allocate_host(bytes, alignment);
      ASSERT_OK(host.error());
      EXPECT_EQ(reinterpret_cast<uintptr_t>(*host) % alignment, 0U);
      backend().note_host_write(*host, bytes);
      std::memset(*host, 1, bytes);
      allocator().deallocate_host(*host);
      EXPECT_EQ(log_.take_text(), "");
      allocator().deallocate_host(*host);
      EXPECT_EQ(log_.take().size(), 1U);
    }
  }
}

TEST_F(HostMemory, ZeroBytesIsNullAndBadRequestsAreRefused) {
  const Result<void*> nothing = allocator().allocate_host(0);
  EXPECT_OK(nothing.error());
  EXPECT_EQ(*nothing, nullptr);
  allocator().deallocate_host(nullptr);
  EXPECT_EQ(allocator().allocate_host(1, 3).error(), Error::InvalidArgument);
  EXPECT_EQ(allocator().allocate_host(SIZE_MAX).error(), Error::MemoryAllocationFailed);
}

}  // namespace
}  // namespace millpond::test
