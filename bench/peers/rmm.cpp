#include <rmm/aligned.hpp>
#include <rmm/cuda_device.hpp>
#include <rmm/logger.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#include <vector>

#include "peer.h"

namespace millpond::bench {
namespace {

/// A concrete resource, with no type-erased reference before it.
template <typename Resource>
class Rmm {
 public:
  void* allocate(size_t bytes, size_t stream) {
    return resource_.allocate(streams_[stream], bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
  }

  void deallocate(Block block, size_t stream) {
    resource_.deallocate(streams_[stream], block.data, block.bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
  }

 protected:
  template <typename... Sizes>
  explicit Rmm(const Setting& setting, Sizes... sizes)
      : streams_(setting.streams.begin(), setting.streams.end()),
        resource_(rmm::mr::cuda_memory_resource{}, sizes...) {}

  [[nodiscard]] const Resource& resource() const { return resource_; }

 private:
  std::vector<::cuda::stream_ref> streams_;
  Resource resource_;
};

size_t capacity_of(const Setting& setting) {
  return setting.capacity != 0 ? setting.capacity : rmm::percent_of_free_device_memory(50);
}

/// Starts empty and grows, as the other allocators do.
class GrowingPool : public Rmm<rmm::mr::pool_memory_resource> {
 public:
  explicit GrowingPool(const Setting& setting) : Rmm(setting, size_t{0}) {}

  // The pool has no peak figure, but it has no cause to shrink while memory lasts.
  size_t peak_reserved_bytes() { return resource().pool_size(); }
};

/// One piece from the start, so that any two free neighbours can merge.
class SizedPool : public Rmm<rmm::mr::pool_memory_resource> {
 public:
  explicit SizedPool(const Setting& setting) : SizedPool(setting, capacity_of(setting)) {}

  size_t peak_reserved_bytes() { return resource().pool_size(); }

 private:
  SizedPool(const Setting& setting, size_t bytes) : Rmm(setting, bytes, bytes) {}
};

/// Small blocks come from a part that each stream has to itself, with no event. Freeing a block of
/// over 1 MiB waits for the stream, which costs little here, as no kernels run.
class Arena : public Rmm<rmm::mr::arena_memory_resource> {
 public:
  explicit Arena(const Setting& setting) : Arena(setting, capacity_of(setting)) {}

  [[nodiscard]] size_t peak_reserved_bytes() const { return bytes_; }

 private:
  Arena(const Setting& setting, size_t bytes) : Rmm(setting, bytes), bytes_(bytes) {}

  size_t bytes_;
};

template <typename Allocator>
Start prepare() {
  start_runtime();
  // librmm holds a copy of the runtime of its own, which this call starts.
  static_cast<void>(rmm::available_device_memory());
  // Every failure is thrown as well, and some are expected while a pool is being sized.
  rmm::default_logger().set_level(rapids_logger::level_enum::off);
  return start<Allocator>;
}

}  // namespace

MILLPOND_BENCH_ENTRY Start prepare_rmm() { return prepare<GrowingPool>(); }
MILLPOND_BENCH_ENTRY Start prepare_rmm_sized() { return prepare<SizedPool>(); }
MILLPOND_BENCH_ENTRY Start prepare_rmm_arena() { return prepare<Arena>(); }

}  // namespace millpond::bench
