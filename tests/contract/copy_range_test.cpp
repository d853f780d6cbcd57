#include "contract/contract.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

constexpr size_t kLongest = 4 * kMiB;

class CopyRange : public PooledContract {
 protected:
  /// Makes every call that takes a device range, with this one.
  void expect_on_device(uint8_t* start, size_t bytes, Error expected) {
    SCOPED_TRACE(testing::Message() << "the last " << bytes << " bytes");
    DeviceAllocator& api = allocator();
    expect_both_ways(start, heap_.data(), bytes, expected);
    EXPECT_EQ(api.copy_file_to_device(start, file_.path(), 0, bytes, 0), expected);
    for (const auto& [dst, src] : {std::pair(start, roomy_.data()), {roomy_.data(), start}}) {
      EXPECT_EQ(api.copy_device_to_device(dst, src, bytes, 0), expected);
      EXPECT_EQ(api.copy_device_to_device_async(dst, src, bytes, 0, stream_), expected);
      backend().synchronize(stream_);
    }
  }

  void expect_both_ways(uint8_t* on_device, uint8_t* on_host, size_t bytes, Error expected) {
    for (const std::optional<Stream> stream : {std::optional<Stream>(), {stream_}}) {
      EXPECT_EQ(upload(on_device, on_host, bytes, stream), expected);
      EXPECT_EQ(download(on_host, on_device, bytes, stream), expected);
    }
    backend().synchronize(stream_);
    const std::array<Copy, 1> up{{{on_device, on_host, bytes}}};
    const std::array<Copy, 1> down{{{on_host, on_device, bytes}}};
    EXPECT_EQ(allocator().copy_host_to_device_batch(up, 0), expected);
    EXPECT_EQ(allocator().copy_device_to_host_batch(down, 0), expected);
  }

  /// Tries ranges that stop at `end`, and one byte later.
  void expect_end_at(uint8_t* end, std::initializer_list<size_t> tails) {
    for (const size_t tail : tails) {
      expect_on_device(end - tail, tail, Error::Ok);
      expect_on_device(end - tail, tail + 1, Error::InvalidArgument);
    }
  }

  void expect_host_block_of(uint8_t* start, size_t bytes) {
    for (const size_t skip : {size_t{0}, bytes / 2 + 1, bytes - 1}) {
      SCOPED_TRACE(testing::Message() << "from byte " << skip << " of " << bytes);
      expect_both_ways(roomy_.data(), start + skip, bytes - skip, Error::Ok);
      expect_both_ways(roomy_.data(), start + skip, bytes - skip + 1, Error::InvalidArgument);
    }
  }

  void TearDown() override {
    roomy_.free();
    PooledContract::TearDown();
  }

  Block roomy_{kLongest};

 private:
  Bytes heap_ = Bytes(kLongest);
  ScratchFile file_{heap_};
};

TEST_F(CopyRange, MayReachTheEndOfADeviceBlockAndNoFurther) {
  for (const size_t bytes : {size_t{1}, size_t{500}, 48 * kKiB, 64 * kKiB + 1, kMiB + 1}) {
    SCOPED_TRACE(testing::Message() << "a block of " << bytes);
    const Block before(bytes);
    const size_t live = stats().live_bytes;
    const Block block(bytes);
    const size_t rounded = stats().live_bytes - live;
    const Block after(bytes);
    expect_end_at(block.data() + rounded, {1, rounded / 2 + 1, rounded});
  }
}

TEST_F(CopyRange, IsCheckedForEveryBlockOfAFullPool) {
  ASSERT_OK(set_memory_limit(device(), 32 * kMiB));
  const std::vector<Block> blocks = exhaust(stream_, 4 * kMiB);
  ASSERT_FALSE(blocks.empty());
  backend().synchronize(stream_);
  for (const Block& block : blocks) {
    expect_end_at(block.data() + block.size(), {1, 70'001});
  }
}

TEST_F(CopyRange, IsCheckedForABlockMadeOfScatteredPages) {
  if (!device_info(device())->virtual_memory) {
    GTEST_SKIP() << "only virtual memory joins pages";
  }
  ASSERT_OK(set_memory_limit(device(), 64 * kMiB));
  std::vector<Block> blocks = exhaust(stream_, 4 * kMiB);
  for (size_t i = 0; i < blocks.size(); i += 2) {
    blocks[i].free();
  }
  const Block joined(12 * kMiB);
  backend().synchronize(stream_);
  expect_end_at(joined.data() + joined.size(), {1, 70'001, kStagedBytes});
  Bytes host(joined.size() + 1);
  EXPECT_OK(upload(joined.data(), host.data(), joined.size()));
  EXPECT_EQ(upload(joined.data(), host.data(), host.size()), Error::InvalidArgument);
}

TEST_F(CopyRange, MayReachTheEndOfAHostBlockAndNoFurther) {
  for (const size_t bytes : {size_t{512}, 64 * kKiB, 2 * kMiB}) {
    const HostBlock pinned(bytes);
    expect_host_block_of(pinned.data(), bytes);
    Result<DeviceMemoryBuffer> on_cpu = DeviceMemoryBuffer::create(bytes, DeviceType::CPU);
    expect_host_block_of(static_cast<uint8_t*>(on_cpu->data()), bytes);
  }
}

using AnyModeCopyRange = Contract;

TEST_F(AnyModeCopyRange, FarPastTheEndIsRefusedAndCopiesNothing) {
  for (const size_t bytes : kSizes) {
    const Bytes contents = pattern(bytes);
    const Block block = block_with(contents);
    const Bytes blank(2 * bytes + 64 * kKiB);
    Bytes host = blank;
    EXPECT_EQ(upload(block.data(), host.data(), host.size()), Error::InvalidArgument);
    EXPECT_EQ(download(host.data(), block.data() + 1, host.size()), Error::InvalidArgument);
    EXPECT_TRUE(same_bytes(host, blank));
    EXPECT_TRUE(same_bytes(contents_of(block), contents));
  }
}

}  // namespace
}  // namespace millpond::test
