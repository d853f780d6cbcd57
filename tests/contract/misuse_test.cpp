#include "contract/contract.h"

namespace millpond::test {
namespace {

class Misuse : public Contract {
 protected:
  void expect_every_free_refused(void* ptr) {
    const size_t live = stats().live_bytes;
    for (const Route route : kRoutes) {
      Client(route, other_).deallocate(ptr);
      const auto entries = log_.take();
      ASSERT_EQ(entries.size(), 1U);
      EXPECT_EQ(entries[0].error, Error::InvalidArgument);
    }
    EXPECT_EQ(allocator().declare_use(ptr, 0, other_), Error::InvalidArgument);
    EXPECT_EQ(stats().live_bytes, live);
  }
};

TEST_F(Misuse, ADoubleFreeIsReportedAndChangesNothing) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Client client(route, stream_);
    Block neighbour = client.take(bytes);
    neighbour.fill(stream_);
    void* twice = client.take(bytes).release();
    client.deallocate(twice);
    client.deallocate(twice);
    EXPECT_EQ(log_.take().size(), 1U);
    expect_every_free_refused(twice);
    EXPECT_OK(trim(device()));
    expect_every_free_refused(twice);
    scribble(stream_, bytes);
    neighbour.check(stream_);
  });
}

TEST_F(Misuse, AFreeInsideABlockIsReportedAndChangesNothing) {
  for (const size_t bytes : kSizes) {
    Block block(stream_, bytes);
    block.fill(stream_);
    for (const size_t offset : {size_t{1}, size_t{256}, round_down(bytes - 1, 256), 2 * kMiB}) {
      if (offset < bytes) {
        expect_every_free_refused(block.data() + offset);
      }
    }
    scribble(stream_, bytes);
    block.check(stream_);
  }
}

TEST_F(Misuse, AForeignFreeIsReportedAndChangesNothing) {
  const Block block(500);
  std::vector<char> heap(100);
  const auto ours = reinterpret_cast<uintptr_t>(block.data());
  for (const uintptr_t address : {reinterpret_cast<uintptr_t>(heap.data()), uintptr_t{256},
                                  ours + 512, ours + 8 * kMiB, ours + kGiB, UINTPTR_MAX - 255}) {
    expect_every_free_refused(reinterpret_cast<void*>(address));
    allocator().deallocate_host(reinterpret_cast<void*>(address));
    EXPECT_EQ(log_.take().size(), 1U);
  }
}

TEST_F(Misuse, ADeviceThatDoesNotExistIsAnErrorAtEveryEntryPoint) {
  const Block block(512);
  uint8_t* ptr = block.data();
  char host = 0;
  DeviceAllocator& api = allocator();
  for (const DeviceIndex index : {device_count(device().type()), -2, 256, INT32_MAX, INT32_MIN}) {
    const Device missing(device().type(), index);
    int entry = 0;
    for (const Error error : {
             api.allocate(1, index).error(),
             api.allocate(0, index).error(),
             api.allocate_async(1, index, stream_).error(),
             api.declare_use(ptr, index, stream_),
             api.copy_host_to_device(ptr, &host, 1, index),
             api.copy_device_to_host(&host, ptr, 1, index),
             api.copy_device_to_device(ptr, ptr + 1, 1, index),
             api.copy_host_to_device_async(ptr, &host, 1, index, stream_),
             api.copy_device_to_host_async(&host, ptr, 1, index, stream_),
             api.copy_device_to_device_async(ptr, ptr + 1, 1, index, stream_),
             DeviceMemoryBuffer::create(1, missing.type(), index).error(),
             DeviceMemoryBuffer::create_async(1, missing.type(), index, stream_).error(),
             BoundStream::bind(missing, stream_).error(),
             GraphArena::create(missing).error(),
             device_info(missing).error(),
             pool_stats(missing).error(),
             reset_peak_stats(missing),
             trim(missing),
             set_memory_limit(missing, kGiB),
             set_out_of_memory_handler(missing, nullptr),
         }) {
      EXPECT_EQ(error, Error::InvalidArgument) << "index " << index << ", call " << entry;
      ++entry;
    }
    api.deallocate(ptr, index);
    api.deallocate_async(ptr, index, stream_);
    EXPECT_EQ(log_.take().size(), 2U);
  }
  EXPECT_EQ(stats().live_bytes, 512U);
}

TEST_F(Misuse, OnlyCudaDevicesHaveGraphArenas) {
  EXPECT_EQ(GraphArena::create(device()).error(),
            device().is_cpu() ? Error::NotSupported : Error::Ok);
}

}  // namespace
}  // namespace millpond::test
