#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/headeronly/version.h>

#include "fake_cuda/fake_cuda.h"
#include "support/cuda_backend.h"

namespace millpond::test {

namespace caching = c10::cuda::CUDACachingAllocator;

/// A `MemPool`'s own allocator, of which only the first two calls are ever made.
struct SourceAllocator final : caching::CUDAAllocator {
  void* raw_alloc(size_t nbytes) override {
    CUdeviceptr start = 0;
    const CUresult result = cuMemAlloc(&start, nbytes);
    EXPECT_CUDA(result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result);
    segments += result == CUDA_SUCCESS ? 1 : 0;
    return reinterpret_cast<void*>(start);  // NOLINT(performance-no-int-to-ptr)
  }
  // It does not wait, as an allocator that unmaps its memory would not.
  void raw_delete(void* start) override {
    fake_cuda::host_write({start, 1});
    EXPECT_CUDA(cuMemFree(reinterpret_cast<CUdeviceptr>(start)));
    --segments;
  }

  int segments = 0;

  // NOLINTBEGIN(readability-named-parameter)
  using Index = c10::DeviceIndex;
  using Id = c10::MempoolId_t;
  using State = std::shared_ptr<caching::AllocatorState>;
  using CUDAAllocator::recordStream;
#define UNUSED(...) \
  __VA_ARGS__ override { std::abort(); }
  UNUSED(c10::DataPtr allocate(size_t))
  UNUSED(void copy_data(void*, const void*, size_t) const)
  UNUSED(bool initialized())
  UNUSED(void emptyCache(Id))
  UNUSED(c10::CachingDeviceAllocator::DeviceStats getDeviceStats(Index))
  UNUSED(void resetAccumulatedStats(Index))
  UNUSED(void resetPeakStats(Index))
  UNUSED(void* raw_alloc_with_stream(size_t, cudaStream_t))
  UNUSED(void init(int))
  UNUSED(double getMemoryFraction(Index))
  UNUSED(void setMemoryFraction(double, Index))
  UNUSED(std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(Index))
  UNUSED(void enable(bool))
  UNUSED([[nodiscard]] bool isEnabled() const)
  UNUSED(void cacheInfo(Index, size_t*))
  UNUSED(void* getBaseAllocation(void*, size_t*))
  UNUSED(void recordStream(const c10::DataPtr&, c10::cuda::CUDAStream))
  UNUSED(caching::SnapshotInfo snapshot(Id, bool))
  UNUSED(void beginAllocateToPool(Index, Id, std::function<bool(cudaStream_t)>))
  UNUSED(void endAllocateToPool(Index, Id))
  UNUSED(void releasePool(Index, Id))
  UNUSED(caching::ShareableHandle shareIpcHandle(void*))
  UNUSED(std::shared_ptr<void> getIpcDevPtr(std::string))
  UNUSED(void recordHistory(bool, caching::CreateContextFn, size_t, caching::RecordContext, bool,
                            const std::vector<std::string>&))
  UNUSED(void attachOutOfMemoryObserver(caching::OutOfMemoryObserver))
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 12
  UNUSED(void attachOomRejectionObserver(caching::OomRejectionObserver))
#endif
  UNUSED(void attachAllocatorTraceTracker(caching::AllocatorTraceTracker))
  UNUSED(void enablePeerAccess(Index, Index))
  UNUSED(cudaError_t memcpyAsync(void*, int, const void*, int, size_t, cudaStream_t, bool))
  UNUSED(State getCheckpointState(Index, Id))
  UNUSED(caching::CheckpointDelta setCheckpointPoolState(Index, State))
  UNUSED(std::string name())
#undef UNUSED
  // NOLINTEND(readability-named-parameter)
};

}  // namespace millpond::test
