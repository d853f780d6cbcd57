#include <millpond/adapters/nve.h>

#include <cstring>
#include <memory>

#include "contract/contract.h"

namespace millpond::test {
namespace {

class Nve : public Contract {
 protected:
  Block take(size_t bytes) {
    void* ptr = nullptr;
    EXPECT_EQ(nve_->device_allocate(&ptr, bytes), cudaSuccess);
    return {ptr, bytes};
  }

  Block take(size_t bytes, Stream stream) {
    void* ptr = nullptr;
    EXPECT_EQ(nve_->device_allocate_async(&ptr, bytes, stream.handle()), cudaSuccess);
    return {ptr, bytes};
  }

  /// Overwrites all that can be had away from `stream_`, and waits for that alone.
  void scribble_elsewhere(size_t bytes) {
    scribble(other_, bytes);
    scribble(other_, bytes, false);
    backend().synchronize(other_);
  }

  const std::shared_ptr<nve::Allocator> nve_ = std::make_shared<NveAllocator>();
};

TEST_F(Nve, ABlockMayBeFreedWhileAKernelStillUsesIt) {
  for (const size_t bytes : kSizes) {
    Block block = take(bytes);
    block.fill(other_);
    backend().synchronize(other_);
    const Stall stall(stream_);
    block.check(stream_);
    EXPECT_EQ(nve_->device_free(block.release()), cudaSuccess);
    take(bytes).fill(other_);
    scribble_elsewhere(bytes);
  }
  EXPECT_EQ(stats().live_bytes, 0U);
}

TEST_F(Nve, StreamOrderedBlocksAreReusedAtOnceOnTheirStreamAlone) {
  const cudaStream_t stream = Stream(stream_).handle();
  for (const size_t bytes : kSizes) {
    ASSERT_OK(trim(device()));
    Block block = take(bytes, stream);
    block.fill(stream);
    backend().synchronize(stream);
    const Stall stall(stream);
    block.check(stream);
    void* const first = block.release();
    EXPECT_EQ(nve_->device_free_async(first, stream), cudaSuccess);
    block = take(bytes, stream);
    EXPECT_EQ(block.data(), first);
    EXPECT_EQ(nve_->device_free_async(block.release(), stream, 0), cudaSuccess);
    scribble_elsewhere(bytes);
  }
}

TEST_F(Nve, HostMemoryIsPinnedAndMayBeFreedUnderACopy) {
  const Block block = take(kMiB);
  {
    const Stall stall(stream_);
    for (const int value : {7, 9}) {
      void* host = nullptr;
      ASSERT_EQ(nve_->host_allocate(&host, kMiB), cudaSuccess);
      EXPECT_EQ(pinned_stats()->live_bytes, kMiB);
      std::memset(host, value, kMiB);
      if (value == 7) {
        EXPECT_OK(allocator().copy_host_to_device_async(block.data(), host, kMiB, 0, stream_));
      }
      EXPECT_EQ(nve_->host_free(host), cudaSuccess);
    }
  }
  backend().check(stream_, block.data(), kMiB, 7);
}

TEST_F(Nve, ZeroBytesAreNullAndFreeingNullSucceeds) {
  EXPECT_EQ(take(0).data(), nullptr);
  EXPECT_EQ(take(0, {}).data(), nullptr);
  void* host = &host;
  EXPECT_EQ(nve_->host_allocate(&host, 0), cudaSuccess);
  EXPECT_EQ(host, nullptr);
  EXPECT_EQ(nve_->device_free(nullptr), cudaSuccess);
  EXPECT_EQ(nve_->device_free_async(nullptr, nullptr), cudaSuccess);
  EXPECT_EQ(nve_->host_free(nullptr), cudaSuccess);
}

TEST_F(Nve, RunningOutLeavesNullAndTheNextRequestWorks) {
  ASSERT_OK(set_memory_limit(device(), 16 * kMiB));
  std::array<void*, 3> ptrs{this, this, this};
  EXPECT_EQ(nve_->device_allocate(&ptrs[0], 32 * kMiB), cudaErrorMemoryAllocation);
  EXPECT_EQ(nve_->device_allocate_async(&ptrs[1], 32 * kMiB, nullptr), cudaErrorMemoryAllocation);
  EXPECT_EQ(nve_->host_allocate(&ptrs[2], SIZE_MAX), cudaErrorMemoryAllocation);
  EXPECT_EQ(ptrs, (std::array<void*, 3>{}));
  take(kMiB).use(stream_);
}

TEST_F(Nve, ADeviceThatDoesNotExistIsAnInvalidDevice) {
  const int absent = device_count(DeviceType::CUDA);
  void* ptr = nullptr;
  EXPECT_EQ(nve_->device_allocate(&ptr, 1, absent), cudaErrorInvalidDevice);
  EXPECT_EQ(nve_->device_allocate_async(&ptr, 1, nullptr, absent), cudaErrorInvalidDevice);
  const Block block = take(1);
  EXPECT_EQ(nve_->device_free(block.data(), absent), cudaErrorInvalidDevice);
  EXPECT_EQ(nve_->device_free_async(block.data(), nullptr, absent), cudaErrorInvalidDevice);
  EXPECT_EQ(log_.take().size(), 2U);
}

TEST_F(Nve, BadPointersAreInvalidValues) {
  EXPECT_EQ(nve_->device_allocate(nullptr, 1), cudaErrorInvalidValue);
  EXPECT_EQ(nve_->device_allocate_async(nullptr, 1, nullptr), cudaErrorInvalidValue);
  EXPECT_EQ(nve_->host_allocate(nullptr, 1), cudaErrorInvalidValue);

  void* const ptr = take(kMiB).release();
  EXPECT_EQ(nve_->host_free(ptr), cudaErrorInvalidValue);
  EXPECT_EQ(nve_->device_free(ptr), cudaSuccess);
  EXPECT_EQ(nve_->device_free(ptr), cudaErrorInvalidValue);
  EXPECT_EQ(nve_->device_free_async(ptr, nullptr, 0), cudaErrorInvalidValue);
  EXPECT_EQ(log_.take().size(), 3U);
}

}  // namespace
}  // namespace millpond::test
