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

cudaMemcpyKind kind_of(Direction direction) {
  return direction == Direction::ToDevice ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
}

void copy(void* dst, const void* src, size_t bytes, Direction direction) {
  check(cudaMemcpy(dst, src, bytes, kind_of(direction)));
}

// A batch may not use the legacy stream, and single copies on it must look at every other stream.
cudaStream_t copy_stream() {
  static const cudaStream_t stream = [] {
    cudaStream_t made = nullptr;
    check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    return made;
  }();
  return stream;
}

void queue_each(CopyList& copies) {
  const cudaStream_t stream = copy_stream();
  for (size_t i = 0; i < copies.sizes.size(); ++i) {
    check(cudaMemcpyAsync(copies.destinations[i], copies.sources[i], copies.sizes[i],
                          kind_of(copies.direction), stream));
  }
  check(cudaStreamSynchronize(stream));
}

#if CUDART_VERSION >= 12080
void queue_batch(CopyList& copies, SourceOrder order) {
  cudaMemcpyAttributes attributes{};
  attributes.srcAccessOrder = order == SourceOrder::Stream ? cudaMemcpySrcAccessOrderStream
                              : order == SourceOrder::DuringCall
                                  ? cudaMemcpySrcAccessOrderDuringApiCall
                                  : cudaMemcpySrcAccessOrderAny;
  // These count only on a system whose GPU can reach pageable memory.
  const cudaMemLocation host = {.type = cudaMemLocationTypeHost, .id = 0};
  cudaMemLocation device = {.type = cudaMemLocationTypeDevice, .id = 0};
  check(cudaGetDevice(&device.id));
  attributes.srcLocHint = copies.direction == Direction::ToDevice ? host : device;
  attributes.dstLocHint = copies.direction == Direction::ToDevice ? device : host;
  size_t first_copy = 0;
#if CUDART_VERSION >= 13000
  check(cudaMemcpyBatchAsync(copies.destinations.data(), copies.sources.data(), copies.sizes.data(),
                             copies.sizes.size(), &attributes, &first_copy, 1, copy_stream()));
#else
  size_t failed_copy = 0;
  check(cudaMemcpyBatchAsync(copies.destinations.data(), copies.sources.data(), copies.sizes.data(),
                             copies.sizes.size(), &attributes, &first_copy, 1, &failed_copy,
                             copy_stream()));
#endif
  check(cudaStreamSynchronize(copy_stream()));
}
#else
void queue_batch(CopyList& /*copies*/, SourceOrder /*order*/) {
  throw std::runtime_error("it needs CUDA 12.8 or later");
}
#endif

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
                                     .queue_each = queue_each,
                                     .queue_batch = queue_batch,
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
