#include <millpond/millpond.h>

#include "support/checks.h"
#include "support/heap_watch.h"
#include "support/minimal_allocator.h"

namespace millpond::test {
namespace {

static_assert(!std::is_copy_constructible_v<DeviceMemoryBuffer> &&
              std::is_nothrow_move_constructible_v<DeviceMemoryBuffer> &&
              std::is_nothrow_move_assignable_v<DeviceMemoryBuffer>);

bool is_empty(const DeviceMemoryBuffer& buffer) {
  return buffer.data() == nullptr && buffer.size() == 0 && buffer.as_span().empty();
}

TEST(DeviceMemoryBuffer, PassesOnItsArgumentsAndFreesOnce) {
  MinimalAllocator allocator(DeviceType::CUDA);
  {
    const auto buffer = DeviceMemoryBuffer::create(100, allocator, 3, 1024);
    ASSERT_OK(buffer.error());
    EXPECT_EQ(buffer->device(), Device(DeviceType::CUDA, 3));
    EXPECT_EQ(buffer->as_span().data(), buffer->data());
    EXPECT_EQ(buffer->as_span().size(), 100U);
    EXPECT_EQ(allocator.last_alignment, 1024U);
    EXPECT_EQ(std::exchange(allocator.last_index, 0), 3);
  }
  EXPECT_EQ(allocator.live, 0);
  EXPECT_EQ(allocator.last_index, 3);
}

TEST(DeviceMemoryBuffer, MovesHandOverAndFreeWhatTheyReplace) {
  MinimalAllocator allocator;
  auto first = DeviceMemoryBuffer::create(10, allocator);
  void* address = first->data();
  DeviceMemoryBuffer moved = std::move(first.get());
  EXPECT_TRUE(is_empty(*first));

  auto second = DeviceMemoryBuffer::create(20, allocator);
  *second = std::move(moved);
  EXPECT_EQ(allocator.live, 1);
  *second = std::move(second.get());
  EXPECT_EQ(allocator.live, 1);
  EXPECT_EQ(second->data(), address);
  EXPECT_EQ(second->size(), 10U);
}

TEST(DeviceMemoryBuffer, AFailureComesBackWithAnEmptyBuffer) {
  MinimalAllocator allocator;
  allocator.outcome = Error::NotSupported;
  const auto buffer = DeviceMemoryBuffer::create(10, allocator);
  EXPECT_EQ(buffer.error(), Error::NotSupported);
  EXPECT_TRUE(is_empty(*buffer));
  EXPECT_EQ(DeviceMemoryBuffer::create(10, static_cast<DeviceType>(9)).error(), Error::NotFound);
  EXPECT_EQ(DeviceMemoryBuffer::create(10, DeviceType::CPU, 0, 3).error(), Error::InvalidArgument);
}

TEST(DeviceMemoryBuffer, ZeroBytesIsEmpty) {
  const auto buffer = DeviceMemoryBuffer::create(0, DeviceType::CPU);
  ASSERT_OK(buffer.error());
  EXPECT_TRUE(is_empty(*buffer));
}

TEST(DeviceMemoryBuffer, OneMadeOnAStreamIsFreedOnIt) {
  struct StreamWatcher : MinimalAllocator {
    Result<void*> allocate_async(size_t nbytes, DeviceIndex index, Stream stream,
                                 size_t alignment) override {
      allocated_on = stream.handle();
      return allocate(nbytes, index, alignment);
    }
    void deallocate_async(void* ptr, DeviceIndex index, Stream stream) override {
      freed_on = stream.handle();
      deallocate(ptr, index);
    }
    CUstream_st* allocated_on = nullptr;
    CUstream_st* freed_on = nullptr;
  } allocator;
  auto* handle = reinterpret_cast<CUstream_st*>(&allocator);
  {
    DeviceMemoryBuffer buffer;
    buffer = *DeviceMemoryBuffer::create_async(10, allocator, 0, handle);
    EXPECT_EQ(allocator.allocated_on, handle);
    EXPECT_EQ(allocator.freed_on, nullptr);
  }
  EXPECT_EQ(allocator.freed_on, handle);
  EXPECT_EQ(allocator.live, 0);
}

TEST(DeviceMemoryBuffer, AWarmOneTakesNoHeap) {
  const auto churn = [] {
    for (size_t round = 0; round < 500; ++round) {
      EXPECT_OK(DeviceMemoryBuffer::create(size_t{64} << round % 16, DeviceType::CPU).error());
      EXPECT_OK(DeviceMemoryBuffer::create_async(1000, DeviceType::CPU, 0, {}).error());
    }
  };
  churn();
  churn();
  const HeapWatch heap;
  churn();
  EXPECT_EQ(heap.allocations(), 0U);
}

}  // namespace
}  // namespace millpond::test
