#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <stdexcept>
#include <vector>

#include "peer.h"

namespace millpond::bench {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

/// The raw interface, which makes no `DataPtr`.
class Torch {
 public:
  explicit Torch(const Setting& setting)
      : streams_(setting.streams), device_(static_cast<c10::DeviceIndex>(setting.device.index())) {
    allocator_->init(c10::cuda::device_count());
  }

  void* allocate(size_t bytes, size_t stream) {
    return allocator_->raw_alloc_with_stream(bytes, streams_[stream]);
  }

  // A block always goes back to the stream that allocated it.
  void deallocate(Block block, size_t /*stream*/) { allocator_->raw_delete(block.data); }

  size_t peak_reserved_bytes() {
    constexpr auto kAllPools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    return static_cast<size_t>(allocator_->getDeviceStats(device_).reserved_bytes[kAllPools].peak);
  }

 private:
  caching::CUDAAllocator* allocator_ = caching::get();
  std::vector<cudaStream_t> streams_;
  c10::DeviceIndex device_;
};

Start prepare(bool expandable) {
  if (c10::CachingAllocator::AcceleratorAllocatorConfig::use_expandable_segments() != expandable) {
    throw std::runtime_error("PyTorch did not take the expandable_segments setting");
  }
  start_runtime();
  c10::cuda::device_count_ensure_non_zero();
  return start<Torch>;
}

}  // namespace

MILLPOND_BENCH_ENTRY Start prepare_torch() { return prepare(false); }
MILLPOND_BENCH_ENTRY Start prepare_torch_expandable() { return prepare(true); }

}  // namespace millpond::bench
