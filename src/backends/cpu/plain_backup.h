#pragma once

#include <cstring>

#include "backend/host_backup.h"
#include "backends/host_memory.h"

namespace millpond::cpu {

/// Plain host memory outside the pool and its limit.
class PlainBackup final : public backend::HostBackup {
 public:
  Result<Address> allocate(size_t size) override { return pages_.allocate_segment(size); }
  void deallocate(Range range) override { (void)pages_.free_segment(range); }
  [[nodiscard]] bool is_slow_to_allocate() const override { return false; }
  std::unique_ptr<backend::CopyQueue> make_queue() override { return std::make_unique<Queue>(); }

 private:
  class Queue final : public backend::CopyQueue {
   public:
    Error add(Address to, Address from, size_t size) override {
      std::memcpy(to_pointer(to), to_pointer(from), size);
      return Error::Ok;
    }
    Error wait() override { return Error::Ok; }
  };

  backends::HostPages pages_;
};

}  // namespace millpond::cpu
