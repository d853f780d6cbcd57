// Tags whose pages are in host memory.

#include "contract/contract.h"
#include "support/graphs.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

class OnTheHost : public VirtualContract {
 protected:
  void TearDown() override {
    if (!IsSkipped()) {
      EXPECT_OK(set_host_limit(device(), kNoLimit));
      EXPECT_OK(set_tag_overflow(device(), kCold, Overflow::Never));
      EXPECT_OK(move_tag(device(), kCold, Residence::Device));
      EXPECT_EQ(stats().host_bytes, 0U);
    }
    VirtualContract::TearDown();
  }

  Block cold(size_t pages) {
    Block block = tagged(kCold, pages * kPage);
    block.fill(stream_);
    return block;
  }
  static Error request(size_t pages, const char* tag = nullptr) {
    const TagScope scope(tag);
    const Result<void*> block = allocator().allocate(pages * kPage, 0);
    allocator().deallocate(*block, 0);
    return block.error();
  }

  static constexpr const char* kCold = "cold";
};

TEST_F(OnTheHost, ATagStaysUsableUnderItsGraphAndGrowsThere) {
  Block block = cold(5);
  backend().synchronize(stream_);
  const Bytes contents = contents_of(block.data(), block.size());
  const Executable graph = instantiate(capture(stream_, [&] { block.check(stream_); }));
  ASSERT_OK(move_tag(device(), kCold, Residence::Host));
  replay(graph, stream_);
  const Block more = cold(3);
  EXPECT_EQ(stats().reserved_bytes, 0U);
  EXPECT_EQ(stats(kCold).host_bytes, 8 * kPage);
  EXPECT_TRUE(contents_of(block.data(), block.size()) == contents);

  ASSERT_OK(sleep_tag(device(), kCold, Contents::Keep));
  ASSERT_OK(wake_tag(device(), kCold));
  EXPECT_EQ(stats(kCold).host_bytes, 8 * kPage);
  ASSERT_OK(move_tag(device(), kCold, Residence::Device));
  EXPECT_EQ(stats(kCold).reserved_bytes, 8 * kPage);
  EXPECT_GE(stats().peak_host_bytes, 8 * kPage);
  replay(graph, stream_);
  more.check(stream_);
}

TEST_F(OnTheHost, EachSideHasItsOwnLimitAndARefusalMovesNothing) {
  const Block block = cold(5);
  ASSERT_OK(set_host_limit(device(), 4 * kPage));
  EXPECT_EQ(move_tag(device(), kCold, Residence::Host), Error::MemoryAllocationFailed);
  EXPECT_EQ(stats().host_bytes, 0U);
  ASSERT_OK(set_host_limit(device(), 5 * kPage));
  ASSERT_OK(move_tag(device(), kCold, Residence::Host));
  EXPECT_EQ(request(1, kCold), Error::MemoryAllocationFailed);
  EXPECT_TRUE(mentions(last_error_message(), "host limit"));
  EXPECT_EQ(set_host_limit(device(), kPage), Error::InvalidState);

  ASSERT_OK(set_memory_limit(device(), 6 * kPage));
  Block other(2 * kPage);
  EXPECT_EQ(move_tag(device(), kCold, Residence::Device), Error::MemoryAllocationFailed);
  EXPECT_EQ(stats().host_bytes, 5 * kPage);
  other.free();
  EXPECT_OK(move_tag(device(), kCold, Residence::Device));
  block.check(stream_);
}

TEST_F(OnTheHost, OnlyWhatTheUserNamesOverflowsAndOnlyAsFarAsNeeded) {
  ASSERT_OK(set_memory_limit(device(), 20 * kPage));
  const Block block = cold(16);
  EXPECT_EQ(request(6, kCold), Error::MemoryAllocationFailed);

  ASSERT_OK(set_tag_overflow(device(), kCold, Overflow::NewMemory));
  EXPECT_EQ(request(6), Error::MemoryAllocationFailed);
  cold(6).check(stream_);
  EXPECT_OK(trim(device()));
  EXPECT_EQ(stats().host_bytes, 0U);

  ASSERT_OK(set_tag_overflow(device(), kCold, Overflow::AllMemory));
  EXPECT_EQ(request(21), Error::MemoryAllocationFailed);
  EXPECT_EQ(stats().host_bytes, 0U);
  EXPECT_OK(request(7));
  EXPECT_GE(stats().host_bytes, 3 * kPage);
  EXPECT_LE(stats().host_bytes, 4 * kPage);
  ASSERT_OK(set_tag_overflow(device(), kCold, Overflow::Never));
  block.check(stream_);
}

TEST_F(OnTheHost, AGrowableBufferOverflowsToo) {
  ASSERT_OK(set_memory_limit(device(), 4 * kPage));
  ASSERT_OK(set_tag_overflow(device(), kCold, Overflow::NewMemory));
  GrowableBuffer cache = growable(4 * kPage, kCold);
  ASSERT_OK(cache.resize(6 * kPage));
  backend().fill(stream_, cache.data(), cache.size(), 5);
  backend().check(stream_, cache.data(), cache.size(), 5);
  EXPECT_EQ(stats().host_bytes, 2 * kPage);
}

TEST_F(OnTheHost, NothingMovesDuringACapture) {
  ASSERT_OK(set_memory_limit(device(), 20 * kPage));
  const Block block = cold(16);
  ASSERT_OK(set_tag_overflow(device(), kCold, Overflow::AllMemory));
  capture(stream_, [&] {
    use_temporary(stream_, kMiB);
    EXPECT_EQ(allocator().allocate_async(7 * kPage, 0, stream_).error(),
              Error::MemoryAllocationFailed);
    EXPECT_EQ(move_tag(device(), kCold, Residence::Host), Error::InvalidState);
  });
  EXPECT_EQ(stats().host_bytes, 0U);
}

}  // namespace
}  // namespace millpond::test
