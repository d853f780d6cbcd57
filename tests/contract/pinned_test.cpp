#include <list>

#include "contract/contract.h"
#include "support/cuda_backend.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

class Pinned : public PooledContract {
 protected:
  static size_t reserved() { return pinned_stats()->reserved_bytes; }

  void TearDown() override {
    EXPECT_OK(set_pinned_cache_limit(2 * kGiB));
    PooledContract::TearDown();
    EXPECT_EQ(reserved(), 0U);
  }
};

void allocate_and_free(int count, size_t bytes) {
  std::list<HostBlock> blocks;
  for (int i = 0; i < count; ++i) {
    blocks.emplace_back(bytes);
  }
}

TEST_F(Pinned, FreedMemoryIsReusedWithoutPinningMore) {
  for (const size_t bytes : kSizes) {
    allocate_and_free(2, bytes);
    const uint64_t calls = pinned_stats()->memory_calls;
    for (int round = 0; round < 20; ++round) {
      backend().synchronize_device();
      allocate_and_free(1, bytes);
    }
    EXPECT_EQ(pinned_stats()->memory_calls, calls) << bytes << " bytes";
  }
}

TEST_F(Pinned, TheCacheStaysUnderItsCapAndLiveBlocksDoNotCount) {
  constexpr size_t kCap = 8 * kMiB;
  ASSERT_OK(set_pinned_cache_limit(kCap));
  const HostBlock live(2 * kCap);
  EXPECT_EQ(pinned_stats()->live_bytes, 2 * kCap);
  allocate_and_free(1, 6 * kMiB);
  EXPECT_GE(reserved(), 2 * kCap + 6 * kMiB);
  allocate_and_free(4, 6 * kMiB);
  EXPECT_LE(reserved(), 3 * kCap);
}

TEST_F(Pinned, LoweringTheCapGivesMemoryBack) {
  allocate_and_free(4, 6 * kMiB);
  EXPECT_GE(reserved(), 24 * kMiB);
  EXPECT_OK(set_pinned_cache_limit(8 * kMiB));
  EXPECT_LE(reserved(), 8 * kMiB);
  EXPECT_OK(set_pinned_cache_limit(0));
  EXPECT_EQ(reserved(), 0U);
}

TEST_F(Pinned, NothingIsGivenBackUnderACopy) {
  Block block(stream_, kStagedBytes);
  const auto upload_late_and_free = [&](uint8_t value) {
    const HostBlock source(Bytes(block.size(), value));
    delay(stream_);
    EXPECT_OK(upload(block.data(), source.data(), block.size(), stream_));
    backend().check(stream_, block.data(), block.size(), value);
  };
  upload_late_and_free(1);
  EXPECT_OK(trim(device()));
  EXPECT_EQ(reserved(), 0U);

  upload_late_and_free(2);
  EXPECT_OK(set_pinned_cache_limit(0));
  EXPECT_EQ(reserved(), 0U);

  upload_late_and_free(3);
  EXPECT_EQ(reserved(), 0U);
}

TEST_F(Pinned, TrimWaitsForAStagedUpload) {
  const Block block(stream_, 1000);
  delay(stream_);
  EXPECT_OK(upload(block.data(), Bytes(block.size(), 7).data(), block.size(), stream_));
  EXPECT_OK(trim(device()));
  expect_round_trip(kStagedBytes, other_);
  backend().check(stream_, block.data(), block.size(), 7);
}

using ForeignMemory = Contract;

TEST_F(ForeignMemory, OnTheDeviceIsCopiedLikeThePools) {
  constexpr size_t kPiece = 1001;
  const Bytes sent = pattern(kStagedBytes);
  CUdeviceptr address = 0;
  EXPECT_CUDA(cu().mem_alloc(&address, sent.size()));
  auto* foreign = reinterpret_cast<uint8_t*>(address);
  EXPECT_OK(upload(foreign, sent.data(), sent.size()));

  Bytes image = sent;
  const Bytes piece = pattern(kPiece, 1);
  Bytes received(sent.size());
  std::vector<Copy> uploads;
  std::vector<Copy> downloads;
  for (size_t end = sent.size(); end > kMiB; end -= 7 * kPiece) {
    uploads.push_back({foreign + end - kPiece, piece.data(), kPiece});
    downloads.push_back({&received[downloads.size() * kPiece], foreign + end - kPiece, kPiece});
    std::memcpy(&image[end - kPiece], piece.data(), kPiece);
  }
  EXPECT_OK(allocator().copy_host_to_device_batch(uploads, 0));
  EXPECT_OK(allocator().copy_device_to_host_batch(downloads, 0));
  for (const Copy& item : downloads) {
    EXPECT_EQ(std::memcmp(item.dst, piece.data(), kPiece), 0);
  }
  EXPECT_OK(download(received.data(), foreign, sent.size()));
  EXPECT_TRUE(same_bytes(received, image));
  EXPECT_CUDA(cu().mem_free(address));
}

TEST_F(Pinned, TheCapHoldsWhenLoweredAgainAndWhenASmallFreeEmptiesASegment) {
  const HostBlock live(4 * kMiB);
  ASSERT_OK(set_pinned_cache_limit(12 * kMiB));
  allocate_and_free(4, 4 * kMiB);
  ASSERT_OK(set_pinned_cache_limit(0));
  EXPECT_EQ(reserved(), 4 * kMiB);

  ASSERT_OK(set_pinned_cache_limit(kNoLimit));
  allocate_and_free(1, 32 * kMiB);
  backend().synchronize_device();
  {
    const HostBlock small(100 * kKiB);
    ASSERT_OK(set_pinned_cache_limit(0));
  }
  EXPECT_EQ(reserved(), 4 * kMiB);
}

}  // namespace
}  // namespace millpond::test
