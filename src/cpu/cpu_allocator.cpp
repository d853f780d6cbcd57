#include <cstring>

#include "core/copy_checks.h"
#include "core/lazy.h"
#include "cpu/cpu_device.h"

namespace millpond::cpu {
namespace {

/// With no queued work, streams mean nothing; each thread has a lane instead.
pool::StreamHandle thread_lane() {
  return static_cast<pool::StreamHandle>(const_cast<void*>(pool::this_thread()));
}

Error copy(void* dst, const void* src, size_t nbytes, DeviceIndex index) {
  MILLPOND_TRY(cpu_pool(index).error());
  MILLPOND_TRY(check_copy(dst, src, nbytes));
  if (nbytes != 0) {
    std::memmove(dst, src, nbytes);
  }
  return Error::Ok;
}

// The stream-ordered defaults of the base class are already right for a device with no queue.
class CpuAllocator final : public DeviceAllocator {
 public:
  Result<void*> allocate(size_t nbytes, DeviceIndex index, size_t alignment) override {
    const Result<pool::Pool*> pool = cpu_pool(index);
    MILLPOND_TRY(pool.error());
    return (*pool)->allocate(nbytes, alignment, thread_lane());
  }
  void deallocate(void* ptr, DeviceIndex index) override {
    if (ptr != nullptr) {
      const Result<pool::Pool*> pool = cpu_pool(index);
      report(pool.ok() ? (*pool)->deallocate(ptr, thread_lane()) : pool.error());
    }
  }
  Error declare_use(void* ptr, DeviceIndex index, Stream /*stream*/) override {
    const Result<pool::Pool*> pool = cpu_pool(index);
    MILLPOND_TRY(pool.error());
    return (*pool)->declare_use(ptr, thread_lane());
  }
  Result<void*> allocate_host(size_t nbytes, size_t alignment) override {
    return allocate(nbytes, 0, alignment);
  }
  void deallocate_host(void* ptr) override { deallocate(ptr, 0); }

  Error copy_host_to_device(void* dst, const void* src, size_t nbytes, DeviceIndex index) override {
    return copy(dst, src, nbytes, index);
  }
  Error copy_device_to_host(void* dst, const void* src, size_t nbytes, DeviceIndex index) override {
    return copy(dst, src, nbytes, index);
  }
  Error copy_device_to_device(void* dst, const void* src, size_t nbytes,
                              DeviceIndex index) override {
    return copy(dst, src, nbytes, index);
  }
  [[nodiscard]] DeviceType device_type() const override { return DeviceType::CPU; }
};

constinit Immortal<CpuAllocator> allocator;

}  // namespace

DeviceAllocator& cpu_allocator() noexcept { return allocator.value; }

}  // namespace millpond::cpu
