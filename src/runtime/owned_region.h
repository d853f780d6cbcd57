#pragma once

#include "runtime/built_in.h"

namespace millpond::runtime {

/// A region of a built-in pool, from `open` to the end of this object.
class OwnedRegion {
 public:
  OwnedRegion() = default;
  ~OwnedRegion() {
    if (pool_ != nullptr) {
      report(pool_->buffers().close(handle_));
    }
  }
  OwnedRegion(const OwnedRegion&) = delete;
  OwnedRegion& operator=(const OwnedRegion&) = delete;

  Error open(size_t capacity, Device device, bool tagged) {
    const Result<pool::DevicePool*> pool = built_in_pool(device);
    MILLPOND_TRY(pool.error());
    const Result<pool::Buffers::Handle> handle = (*pool)->buffers().open(capacity, tagged);
    MILLPOND_TRY(handle.error());
    pool_ = *pool;
    handle_ = *handle;
    return Error::Ok;
  }
  Error resize(size_t size) { return pool_->buffers().resize(handle_, size); }
  Error share(size_t size, int& descriptor, bool writable) {
    return pool_->buffers().share(handle_, size, descriptor, writable);
  }

  [[nodiscard]] void* data() const { return handle_.data(); }
  [[nodiscard]] Device device() const { return pool_->device(); }

 private:
  pool::DevicePool* pool_ = nullptr;
  pool::Buffers::Handle handle_;
};

}  // namespace millpond::runtime
