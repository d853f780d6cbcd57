#include <cstdint>
#include <vector>

#include "cuda_runtime_calls.h"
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

void copy(void* dst, const void* src, size_t bytes, Direction direction) {
  const bool to_device = direction == Direction::ToDevice;
  check(cudaMemcpy(dst, src, bytes, to_device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost));
}

void wait_for_legacy_stream() { check(cudaStreamSynchronize(cudaStreamLegacy)); }

void clear(void* data, size_t bytes) {
  check(cudaMemset(data, 0, bytes));
  wait_for_legacy_stream();
}

void* allocate_host(size_t bytes) {
  void* data = nullptr;
  check(cudaMallocHost(&data, bytes));
  return data;
}

void free_host(void* data) { check(cudaFreeHost(data)); }

bool is_pinned(const void* data) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, data));
  return attributes.type == cudaMemoryTypeHost;
}

constexpr CudaRuntimeCalls kCalls = {.copy = copy,
                                     .wait = wait_for_legacy_stream,
                                     .clear = clear,
                                     .allocate_host = allocate_host,
                                     .free_host = free_host,
                                     .is_pinned = is_pinned};

}  // namespace

MILLPOND_BENCH_ENTRY const CudaRuntimeCalls* prepare_calls() {
  start_runtime();
  return &kCalls;
}

MILLPOND_BENCH_ENTRY Start prepare_cuda_malloc() {
  start_runtime();
  return start<CudaMalloc>;
}

MILLPOND_BENCH_ENTRY Start prepare_cuda_malloc_async() {
  start_runtime();
  return start<CudaMallocAsync>;
}

}  // namespace millpond::bench
