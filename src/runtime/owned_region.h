#pragma once

#include "runtime/built_in.h"

namespace millpond::runtime {

/// A region of a built-in pool, from `open` to the end of this object.
class OwnedRegion {
 public:
  OwnedRegion() = default;
  ~OwnedRegion() {
    if (handle_.pool != nullptr) {
      record(0);
      report(handle_.pool->close_region(*handle_.region));
    }
  }
  OwnedRegion(const OwnedRegion&) = delete;
  OwnedRegion& operator=(const OwnedRegion&) = delete;

  Error open(size_t capacity, Device device, bool tagged) {
    const Result<pool::DevicePool*> pool = built_in_pool(device);
    MILLPOND_TRY(pool.error());
    const Result<pool::RegionHandle> handle = (*pool)->open_region(capacity, tagged);
    MILLPOND_TRY(handle.error());
    handle_ = *handle;
    tag_ = tagged ? pool::current_tag() : nullptr;
    return Error::Ok;
  }
  Error resize(size_t size) {
    MILLPOND_TRY(handle_.pool->resize_region(*handle_.region, size));
    record(size);
    return Error::Ok;
  }
  Error share(size_t size, int& descriptor, bool writable) {
    MILLPOND_TRY(handle_.pool->share_region(*handle_.region, size, descriptor, writable));
    record(size);
    return Error::Ok;
  }

  [[nodiscard]] void* data() const { return to_pointer(handle_.region->range.start); }
  [[nodiscard]] Device device() const { return handle_.pool->device(); }

 private:
  // A trace has no resizing, so it gets a free and an allocation.
  void record(size_t size) const {
    if (trace::is_on()) {
      handle_.pool->record(data(), 0, nullptr, tag_);
      handle_.pool->record(size != 0 ? data() : nullptr, size, nullptr, tag_);
    }
  }

  pool::RegionHandle handle_;
  pool::TagName tag_ = nullptr;
};

}  // namespace millpond::runtime
