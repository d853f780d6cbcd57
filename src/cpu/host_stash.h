#pragma once

#include <cstring>

#include "cpu/host_memory.h"
#include "pool/stash.h"

namespace millpond::cpu {

/// Plain host memory outside the pool and its limit.
class HostStash final : public pool::Stash {
 public:
  Result<pool::Address> allocate(size_t size) override { return pages_.allocate_segment(size); }
  void deallocate(pool::Range range) override { (void)pages_.free_segment(range); }
  [[nodiscard]] bool is_dear() const override { return false; }
  Error queue_copy(pool::Address to, pool::Address from, size_t size) override {
    std::memcpy(pool::to_pointer(to), pool::to_pointer(from), size);
    return Error::Ok;
  }
  Error wait() override { return Error::Ok; }

 private:
  HostPages pages_;
};

}  // namespace millpond::cpu
