#include <rmm/aligned.hpp>
#include <rmm/cuda_device.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#include <vector>

#include "peer.h"

namespace millpond::bench {
namespace {

/// The concrete pool, with no type-erased reference before it. It starts empty, as the others do.
class RmmPool {
 public:
  explicit RmmPool(const Setting& setting)
      : streams_(setting.streams.begin(), setting.streams.end()) {}

  void* allocate(size_t bytes, size_t stream) {
    return pool_.allocate(streams_[stream], bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
  }

  void deallocate(Block block, size_t stream) {
    pool_.deallocate(streams_[stream], block.data, block.bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
  }

  // The pool has no peak figure, but it has no cause to shrink while memory lasts.
  size_t peak_reserved_bytes() { return pool_.pool_size(); }

 private:
  std::vector<::cuda::stream_ref> streams_;
  rmm::mr::pool_memory_resource pool_{rmm::mr::cuda_memory_resource{}, 0};
};

}  // namespace

MILLPOND_BENCH_ENTRY Start prepare_rmm() {
  start_runtime();
  // librmm holds a copy of the runtime of its own, which this call starts.
  static_cast<void>(rmm::available_device_memory());
  return start<RmmPool>;
}

}  // namespace millpond::bench
