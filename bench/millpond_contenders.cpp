#include "millpond_contenders.h"

#include <millpond/millpond.h>

#include <vector>

#include "timed_loops.h"

#if MILLPOND_HAS_CUDA
#include <millpond/cuda.h>
#endif

namespace millpond::bench {
namespace {

class BuiltInPool {
 public:
  explicit BuiltInPool(Setting setting) : setting_(std::move(setting)) {}

  [[nodiscard]] size_t peak_reserved_bytes() const {
    return value_of(pool_stats(device())).peak_reserved_bytes;
  }

 protected:
  [[nodiscard]] Device device() const { return setting_.device; }
  [[nodiscard]] CUstream_st* handle(size_t stream) const { return setting_.streams[stream]; }

 private:
  Setting setting_;
};

class Bound : public BuiltInPool {
 public:
  explicit Bound(const Setting& setting) : BuiltInPool(setting) {
    for (CUstream_st* stream : setting.streams) {
      bound_.push_back(value_of(BoundStream::bind(device(), stream)));
    }
  }

  void* allocate(size_t bytes, size_t stream) { return value_of(bound_[stream].allocate(bytes)); }
  void deallocate(Block block, size_t stream) { bound_[stream].deallocate(block.data); }

 private:
  std::vector<BoundStream> bound_;
};

#if MILLPOND_HAS_CUDA
class RawOnCuda : public BuiltInPool {
 public:
  using BuiltInPool::BuiltInPool;

  void* allocate(size_t bytes, size_t stream) {
    return value_of(CudaAllocator::allocate_async(bytes, device().index(), handle(stream)));
  }

  void deallocate(Block block, size_t stream) {
    CudaAllocator::deallocate_async(block.data, device().index(), handle(stream));
  }
};
#endif

class RawOnCpu : public BuiltInPool {
 public:
  using BuiltInPool::BuiltInPool;

  void* allocate(size_t bytes, size_t stream) {
    return value_of(allocator_->allocate_async(bytes, device().index(), handle(stream)));
  }

  void deallocate(Block block, size_t stream) {
    allocator_->deallocate_async(block.data, device().index(), handle(stream));
  }

 private:
  DeviceAllocator* allocator_ = get_device_allocator(DeviceType::CPU);
};

class Buffer : public BuiltInPool {
 public:
  using BuiltInPool::BuiltInPool;

  void* allocate(size_t bytes, size_t /*stream*/) {
    buffer_ = value_of(DeviceMemoryBuffer::create(bytes, device().type(), device().index()));
    return buffer_.data();
  }

  void deallocate(Block /*block*/, size_t /*stream*/) { buffer_ = {}; }

 private:
  DeviceMemoryBuffer buffer_;
};

}  // namespace

std::unique_ptr<Contender> start_bound(const Setting& setting) { return start<Bound>(setting); }

std::unique_ptr<Contender> start_raw(const Setting& setting) {
#if MILLPOND_HAS_CUDA
  if (!setting.device.is_cpu()) {
    return start<RawOnCuda>(setting);
  }
#endif
  return start<RawOnCpu>(setting);
}

std::unique_ptr<Contender> start_buffer(const Setting& setting) { return start<Buffer>(setting); }

}  // namespace millpond::bench
