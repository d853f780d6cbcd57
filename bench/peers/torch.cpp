#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <cuda.h>
#include <dlfcn.h>

#include <optional>
#include <stdexcept>
#include <vector>

#include "peer.h"

// No header declares this.
namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*func)(DeviceIndex));
}

namespace millpond::bench {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

/// The process's one allocator, started with no memory even if it has run before.
class TorchAllocator {
 public:
  explicit TorchAllocator(const Setting& setting)
      : device_(static_cast<c10::DeviceIndex>(setting.device.index())) {
    allocator_->init(c10::cuda::device_count());
    if (peak_reserved_bytes() != 0) {
      allocator_->emptyCache();
      allocator_->resetPeakStats(device_);
      if (peak_reserved_bytes() != 0) {
        throw std::runtime_error("PyTorch kept memory from an earlier cell");
      }
    }
  }

  caching::CUDAAllocator* operator->() const { return allocator_; }

  [[nodiscard]] size_t peak_reserved_bytes() const {
    constexpr auto kAllPools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    return static_cast<size_t>(allocator_->getDeviceStats(device_).reserved_bytes[kAllPools].peak);
  }

 private:
  caching::CUDAAllocator* allocator_ = caching::get();
  c10::DeviceIndex device_;
};

/// The raw interface, which makes no `DataPtr`.
class RawCalls {
 public:
  explicit RawCalls(const Setting& setting) : allocator_(setting), streams_(setting.streams) {}

  void* allocate(size_t bytes, size_t stream) {
    return allocator_->raw_alloc_with_stream(bytes, streams_[stream]);
  }

  // A block always goes back to the stream that allocated it.
  void deallocate(Block block, size_t /*stream*/) { allocator_->raw_delete(block.data); }

  size_t peak_reserved_bytes() { return allocator_.peak_reserved_bytes(); }

 private:
  TorchAllocator allocator_;
  std::vector<cudaStream_t> streams_;
};

/// What a tensor does: `allocate` on the current stream, and the destruction of its `DataPtr`.
class TensorCalls final : public Contender {
 public:
  explicit TensorCalls(const Setting& setting) : allocator_(setting) {}

  void replay(std::span<const formats::TraceEvent> events, std::span<Block> blocks) override {
    tensors_.resize(blocks.size());
    for (const formats::TraceEvent& event : events) {
      if (event.action == formats::Action::Allocate) {
        tensors_[event.slot].emplace(allocator_->allocate(event.size));
      } else {
        tensors_[event.slot].reset();
      }
    }
  }

  void replace(std::span<const Replacement> /*replacements*/, WorkingSet& /*set*/) override {
    throw std::logic_error("only traces are replayed as tensors");
  }

  size_t peak_reserved_bytes() override { return allocator_.peak_reserved_bytes(); }

 private:
  TorchAllocator allocator_;
  std::vector<std::optional<c10::DataPtr>> tensors_;
};

/// c10's device guards ask this of ATen, which is not loaded. It asks the driver, as ATen does, so
/// that a guard costs what it would in a real program.
bool has_primary_context(c10::DeviceIndex device) {
  static const auto get_state = reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDevicePrimaryCtxGetState"));
  unsigned flags = 0;
  int active = 0;
  return get_state(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

void prepare_c10(bool expandable) {
  if (c10::CachingAllocator::AcceleratorAllocatorConfig::use_expandable_segments() != expandable) {
    throw std::runtime_error("PyTorch did not take the expandable_segments setting");
  }
  start_runtime();
  c10::cuda::device_count_ensure_non_zero();
  c10::cuda::_internal::setHasPrimaryContext(has_primary_context);
}

}  // namespace

MILLPOND_BENCH_ENTRY Start prepare_torch() {
  prepare_c10(/*expandable=*/false);
  return start<RawCalls>;
}

MILLPOND_BENCH_ENTRY Start prepare_torch_expandable() {
  prepare_c10(/*expandable=*/true);
  return start<RawCalls>;
}

/// Follows one of the other two.
MILLPOND_BENCH_ENTRY Start prepare_torch_tensors() {
  return [](const Setting& setting) -> std::unique_ptr<Contender> {
    return std::make_unique<TensorCalls>(setting);
  };
}

}  // namespace millpond::bench
