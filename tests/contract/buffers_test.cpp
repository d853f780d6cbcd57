// Growable buffers, and shared buffers within one process.

#include <fcntl.h>

#include "contract/contract.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

using Growable = VirtualContract;
using Shared = VirtualContract;
using WithoutVirtualMemory = Contract;

uint8_t* bytes_of(const GrowableBuffer& buffer) { return static_cast<uint8_t*>(buffer.data()); }

size_t more_than_the_device_has() { return 4 * device_info(device())->total_bytes; }

TEST_F(Growable, KeepsItsPointerAndBytesThroughGrowthAndShrinking) {
  GrowableBuffer buffer = growable(0, nullptr, 64 * kGiB);
  void* const start = buffer.data();
  EXPECT_NE(start, nullptr);
  EXPECT_EQ(buffer.capacity(), 64 * kGiB);
  EXPECT_EQ(buffer.device(), device());
  EXPECT_EQ(stats().reserved_bytes, 0U);

  uint8_t value = 0;
  for (const size_t size :
       {kPage, kPage + 1, 300 * kMiB, 70 * kMiB + 3, 71 * kMiB, size_t{5}, size_t{0}, 9 * kMiB}) {
    const size_t kept = std::min(size, buffer.size());
    ASSERT_OK(buffer.resize(size));
    EXPECT_EQ(buffer.data(), start);
    EXPECT_EQ(buffer.size(), size);
    const PoolStats now = stats();
    EXPECT_EQ(now.reserved_bytes, now.live_bytes);
    EXPECT_GE(now.live_bytes, size);
    EXPECT_LE(now.live_bytes, size + std::max(kPage, size / 8));
    if (kept != 0) {
      backend().check(stream_, start, std::min(kept, kKiB), value);
    }
    if (size != 0) {
      delay(stream_);
      backend().fill(stream_, start, size, ++value);
    }
  }
}

TEST_F(Growable, GrowthKeepsEveryByteAndWaitsForNoWork) {
  const Bytes contents = pattern(5 * kMiB + 3);
  GrowableBuffer buffer = growable(contents.size());
  ASSERT_OK(upload(buffer.data(), contents.data(), contents.size()));
  {
    const Stall stall(stream_);
    ASSERT_OK(buffer.resize(40 * kMiB));
    backend().fill(other_, bytes_of(buffer) + 6 * kMiB, 34 * kMiB, 7);
    backend().check(other_, bytes_of(buffer) + 6 * kMiB, 34 * kMiB, 7);
    backend().synchronize(other_);
  }
  ASSERT_OK(buffer.resize(contents.size()));
  EXPECT_TRUE(same_bytes(contents_of(buffer.data(), buffer.size()), contents));
}

TEST_F(Growable, ItsEndWaitsForTheWorkOnIt) {
  {
    const GrowableBuffer buffer = growable(3 * kPage);
    delay(stream_);
    backend().fill(stream_, buffer.data(), buffer.size(), 1);
  }
  EXPECT_EQ(stats().reserved_bytes, 0U);
}

TEST_F(Growable, AFailedGrowthChangesNothing) {
  GrowableBuffer buffer = growable(kPage, nullptr, more_than_the_device_has());
  backend().fill(stream_, buffer.data(), kPage, 3);
  EXPECT_EQ(buffer.resize(buffer.capacity() + 1), Error::InvalidArgument);
  EXPECT_TRUE(mentions(last_error_message(), "capacity"));
  EXPECT_EQ(buffer.resize(SIZE_MAX), Error::InvalidArgument);
  EXPECT_EQ(buffer.resize(buffer.capacity()), Error::MemoryAllocationFailed);
  ASSERT_OK(set_memory_limit(device(), 4 * kPage));
  EXPECT_EQ(buffer.resize(4 * kPage + 1), Error::MemoryAllocationFailed);
  EXPECT_TRUE(mentions(last_error_message(), "limit"));
  EXPECT_EQ(buffer.size(), kPage);
  EXPECT_EQ(stats().peak_reserved_bytes, kPage);
  EXPECT_OK(buffer.resize(4 * kPage));
  backend().check(stream_, buffer.data(), kPage, 3);
}

TEST_F(Growable, CopiesAndFreesAreCheckedAgainstIt) {
  const GrowableBuffer buffer = growable(1000);
  const Bytes host(1001);
  EXPECT_OK(upload(buffer.data(), host.data(), 1000));
  EXPECT_EQ(upload(buffer.data(), host.data(), 1001), Error::InvalidArgument);
  EXPECT_EQ(upload(bytes_of(buffer) + 8 * kMiB, host.data(), 1), Error::InvalidArgument);
  allocator().deallocate(buffer.data(), 0);
  EXPECT_EQ(log_.take().size(), 1U);
  EXPECT_EQ(stats().live_bytes, kPage);
}

TEST_F(Growable, HasOneOwner) {
  GrowableBuffer first = growable(kPage);
  void* const start = first.data();
  GrowableBuffer second = growable(2 * kPage);
  second = std::exchange(first, {});
  EXPECT_EQ(second.data(), start);
  EXPECT_EQ(stats().reserved_bytes, kPage);
  EXPECT_EQ(first.data(), nullptr);
  EXPECT_EQ(first.size() + first.capacity(), 0U);
  EXPECT_EQ(first.resize(1), Error::InvalidState);
}

TEST_F(Growable, BadSizesAndDevicesAreErrorsForBothKindsOfBuffer) {
  for (const size_t size : {size_t{0}, SIZE_MAX}) {
    EXPECT_EQ(GrowableBuffer::create(size, device()).error(), Error::InvalidArgument);
    EXPECT_EQ(SharedBuffer::create(size, device()).error(), Error::InvalidArgument);
  }
  const Device absent(device().type(), device_count(device().type()));
  EXPECT_EQ(GrowableBuffer::create(1, absent).error(), Error::InvalidArgument);
  EXPECT_EQ(SharedBuffer::create(1, absent).error(), Error::InvalidArgument);
  EXPECT_EQ(SharedBuffer::create(more_than_the_device_has(), device()).error(),
            Error::MemoryAllocationFailed);
  EXPECT_EQ(must_have(GrowableBuffer::create(1, {device().type(), -1})).device(), device());
}

TEST_F(Shared, AnImportIsTheSameMemoryAndOutlastsItsSource) {
  const Bytes contents = pattern(3 * kPage + 5);
  SharedBuffer source = shared_with(contents);
  SharedBuffer view = Export(source).import();
  EXPECT_NE(view.data(), source.data());
  EXPECT_EQ(view.size(), contents.size());
  EXPECT_EQ(view.device(), device());
  EXPECT_EQ(view.access(), Access::ReadWrite);
  EXPECT_EQ(stats().live_bytes, 8 * kPage);
  EXPECT_TRUE(same_bytes(contents_of(view.data(), view.size()), contents));

  const Bytes reply = pattern(contents.size(), 1);
  ASSERT_OK(upload(view.data(), reply.data(), reply.size()));
  EXPECT_TRUE(same_bytes(contents_of(source.data(), source.size()), reply));
  const Export again(view);
  source = {};
  view = {};
  EXPECT_EQ(stats().live_bytes, 0U);
  EXPECT_TRUE(same_bytes(contents_of(again.import().data(), reply.size()), reply));
  EXPECT_EQ(view.data(), nullptr);
  EXPECT_EQ(view.export_descriptors().error(), Error::InvalidState);
}

TEST_F(Shared, IsReadOnlyIfEitherSideAsksAndPassesOnNoMore) {
  const Bytes contents = pattern(1000);
  const SharedBuffer source = shared_with(contents);
  const auto expect_read_only = [&](const SharedBuffer& view) {
    EXPECT_EQ(view.access(), Access::ReadOnly);
    EXPECT_EQ(upload(view.data(), contents.data(), 1), Error::InvalidArgument);
    EXPECT_TRUE(mentions(last_error_message(), "read-only"));
    EXPECT_TRUE(same_bytes(contents_of(view.data(), view.size()), contents));
  };
  expect_read_only(Export(source, Access::ReadOnly).import());
  const SharedBuffer view = Export(source).import(Access::ReadOnly);
  expect_read_only(view);
  expect_read_only(Export(view).import());
}

TEST_F(Shared, HasNoTagAndCountsTowardTheLimit) {
  const TagScope scope(kWeights);
  const SharedBuffer source = must_have(SharedBuffer::create(2 * kPage, device()));
  backend().fill(stream_, source.data(), source.size(), 9);
  EXPECT_EQ(stats(kWeights).live_bytes, 0U);
  ASSERT_OK(sleep_tag(device(), kWeights, Contents::Drop));
  EXPECT_TRUE(mentions(log_.take_text(), "no blocks"));
  backend().check(stream_, source.data(), source.size(), 9);
  ASSERT_OK(wake_tag(device(), kWeights));

  ASSERT_OK(set_memory_limit(device(), 3 * kPage));
  EXPECT_EQ(SharedBuffer::create(kPage + 1, device()).error(), Error::MemoryAllocationFailed);
  EXPECT_EQ(SharedBuffer::import_descriptors(Export(source).all()).error(),
            Error::MemoryAllocationFailed);
  EXPECT_EQ(stats().peak_reserved_bytes, 2 * kPage);
}

void expect_refused(const std::vector<int>& descriptors) {
  EXPECT_EQ(SharedBuffer::import_descriptors(descriptors).error(), Error::InvalidArgument)
      << last_error_message();
  EXPECT_TRUE(mentions(last_error_message(), "descriptor"));
}

TEST_F(Shared, MissingForeignSwappedAndClosedDescriptorsAreRefusedAndNoneLeaks) {
  const SharedBuffer source = must_have(SharedBuffer::create(kPage, device()));
  const SharedBuffer larger = must_have(SharedBuffer::create(2 * kPage, device()));
  const Export good(source);
  const Export other(larger);
  const ScratchFile foreign(pattern(kPage));
  (void)good.import();
  const ptrdiff_t open_before = open_descriptors();
  const int closed = Export(source).memory();

  expect_refused({});
  expect_refused({good.manifest()});
  expect_refused({good.manifest(), good.memory(), good.memory()});
  expect_refused({good.memory(), good.manifest()});
  expect_refused({good.manifest(), other.memory()});
  expect_refused({other.manifest(), good.memory()});
  for (const int wrong : {foreign.descriptor(), closed, -1}) {
    expect_refused({wrong, good.memory()});
    expect_refused({good.manifest(), wrong});
  }
  if (device().is_cpu()) {
    expect_refused({good.manifest(), Export(source, Access::ReadOnly).memory()});
  }
  EXPECT_EQ(good.import().size(), kPage);
  EXPECT_EQ(open_descriptors(), open_before);
  for (const int descriptor : good.all()) {
    EXPECT_EQ(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
  }
}

TEST_F(Shared, ATruncatedOrAlteredManifestIsRefused) {
  constexpr size_t kVersionAt = 8;
  constexpr size_t kSizeAt = 16;
  constexpr size_t kUuidAt = 24;
  const SharedBuffer source = must_have(SharedBuffer::create(2 * kPage, device()));
  const Export good(source);
  Bytes manifest(100);
  manifest.resize(static_cast<size_t>(pread(good.manifest(), manifest.data(), manifest.size(), 0)));
  ASSERT_EQ(manifest.size(), 56U);
  EXPECT_EQ(pwrite(good.manifest(), "x", 1, 0), -1);
  const auto import_with = [&](const Bytes& bytes) {
    const ScratchFile file(bytes);
    return SharedBuffer::import_descriptors(std::array{file.descriptor(), good.memory()}).error();
  };
  const auto altered = [&](size_t at, uint8_t value) {
    Bytes bytes = manifest;
    bytes[at] = value;
    return bytes;
  };
  EXPECT_OK(import_with(manifest));
  for (Bytes cut = manifest; !cut.empty();) {
    cut.pop_back();
    EXPECT_EQ(import_with(cut), Error::InvalidArgument) << cut.size();
  }
  EXPECT_EQ(import_with(altered(kVersionAt, 2)), Error::InvalidArgument);
  for (const size_t size : {size_t{0}, kPage, 4 * kPage}) {
    EXPECT_EQ(import_with(altered(kSizeAt + 2, static_cast<uint8_t>(size >> 16))),
              Error::InvalidArgument);
  }
  EXPECT_EQ(import_with(altered(kUuidAt, manifest[kUuidAt] ^ 0x80)), Error::NotFound);
  EXPECT_EQ(stats().reserved_bytes, 2 * kPage);
}

TEST_F(WithoutVirtualMemory, EachFeatureIsNotSupportedAndTagsAreIgnored) {
  if (has_virtual_memory()) {
    GTEST_SKIP() << "the pool has virtual memory";
  }
  Block block = tagged(kWeights, kMiB);
  block.fill(stream_);
  EXPECT_EQ(stats().live_bytes, kMiB);
  EXPECT_EQ(GrowableBuffer::create(kGiB, device()).error(), Error::NotSupported);
  EXPECT_TRUE(mentions(last_error_message(), "virtual memory"));
  EXPECT_EQ(SharedBuffer::create(kMiB, device()).error(), Error::NotSupported);
  EXPECT_EQ(sleep_tag(device(), kWeights, Contents::Keep), Error::NotSupported);
  EXPECT_EQ(wake_tag(device(), kWeights), Error::NotSupported);
  EXPECT_EQ(tag_stats(device(), kWeights).error(), Error::NotSupported);
  EXPECT_EQ(enable_peer_access(device(), device()), Error::NotSupported);
  EXPECT_EQ(enable_rdma(device()), Error::NotSupported);
  block.check(stream_);
}

}  // namespace
}  // namespace millpond::test
