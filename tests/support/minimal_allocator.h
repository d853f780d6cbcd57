#pragma once

#include <millpond/device_allocator.h>

#include <cstdlib>
#include <cstring>

namespace millpond::test {

/// Writes only the five functions that a subclass must, over the heap, and remembers its calls.
class MinimalAllocator : public DeviceAllocator {
 public:
  explicit MinimalAllocator(DeviceType type = DeviceType::CPU) : type_(type) {}

  Result<void*> allocate(size_t nbytes, DeviceIndex index, size_t alignment) override {
    if (outcome != Error::Ok) {
      return outcome;
    }
    last_index = index;
    last_alignment = alignment;
    ++live;
    return std::aligned_alloc(alignment, (nbytes / alignment + 1) * alignment);
  }

  void deallocate(void* ptr, DeviceIndex index) override {
    last_index = index;
    --live;
    std::free(ptr);
  }

  Error copy_host_to_device(void* dst, const void* src, size_t nbytes, DeviceIndex index) override {
    ++uploads;
    return copy(dst, src, nbytes, index);
  }

  Error copy_device_to_host(void* dst, const void* src, size_t nbytes, DeviceIndex index) override {
    ++downloads;
    return copy(dst, src, nbytes, index);
  }

  [[nodiscard]] DeviceType device_type() const override { return type_; }

  /// What allocations and copies return.
  Error outcome = Error::Ok;
  int live = 0;
  int uploads = 0;
  int downloads = 0;
  DeviceIndex last_index = -2;
  size_t last_alignment = 0;

 private:
  Error copy(void* dst, const void* src, size_t nbytes, DeviceIndex index) {
    last_index = index;
    if (outcome == Error::Ok) {
      std::memcpy(dst, src, nbytes);
    }
    return outcome;
  }

  DeviceType type_;
};

}  // namespace millpond::test
