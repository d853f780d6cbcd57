#pragma once

#include "runtime/built_in.h"

namespace millpond::runtime {

/// A region of a built-in pool, from `open` to the end of this object.
class OwnedRegion {
 public:
  OwnedRegion() = default;
  ~OwnedRegion() {
    if (handle_.pool != nullptr) {
      report(handle_.pool->close_region(*handle_.region));
    }
  }
  OwnedRegion(const OwnedRegion&) = delete;
  OwnedRegion& operator=(const OwnedRegion&) = delete;

  Error open(size_t capacity, Device device, bool tagged) {
    const Result<pool::Pool*> pool = built_in_pool(device);
    MILLPOND_TRY(pool.error());
    const Result<pool::RegionHandle> handle = (*pool)->open_region(capacity, tagged);
    MILLPOND_TRY(handle.error());
    handle_ = *handle;
    return Error::Ok;
  }
  Error resize(size_t size) { return handle_.pool->resize_region(*handle_.region, size); }
  Error share(size_t size, int& descriptor, bool writable) {
    return handle_.pool->share_region(*handle_.region, size, descriptor, writable);
  }

  [[nodiscard]] void* data() const { return pool::to_pointer(handle_.region->range.start); }
  [[nodiscard]] Device device() const { return handle_.pool->device(); }

 private:
  pool::RegionHandle handle_;
};

}  // namespace millpond::runtime
