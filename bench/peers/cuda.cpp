#include <cstdint>
#include <vector>

#include "peer.h"

namespace millpond::bench {
namespace {

class CudaMalloc {
 public:
  explicit CudaMalloc(const Setting& /*setting*/) {}

  static void* allocate(size_t bytes, size_t /*stream*/) {
    void* data = nullptr;
    check(cudaMalloc(&data, bytes));
    return data;
  }

  static void deallocate(Block block, size_t /*stream*/) { check(cudaFree(block.data)); }

  static size_t peak_reserved_bytes() { return 0; }
};

class CudaMallocAsync {
 public:
  explicit CudaMallocAsync(const Setting& setting) : streams_(setting.streams) {
    check(cudaDeviceGetDefaultMemPool(&pool_, setting.device.index()));
    // By default the pool gives its memory back at every synchronisation.
    uint64_t threshold = UINT64_MAX;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &threshold));
  }

  void* allocate(size_t bytes, size_t stream) {
    void* data = nullptr;
    check(cudaMallocAsync(&data, bytes, streams_[stream]));
    return data;
  }

  void deallocate(Block block, size_t stream) {
    check(cudaFreeAsync(block.data, streams_[stream]));
  }

  size_t peak_reserved_bytes() {
    uint64_t bytes = 0;
    check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemHigh, &bytes));
    return bytes;
  }

 private:
  std::vector<cudaStream_t> streams_;
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace

MILLPOND_BENCH_ENTRY Start prepare_cuda_malloc() {
  start_runtime();
  return start<CudaMalloc>;
}

MILLPOND_BENCH_ENTRY Start prepare_cuda_malloc_async() {
  start_runtime();
  return start<CudaMallocAsync>;
}

}  // namespace millpond::bench
