#pragma once

#include "cuda/driver.h"
#include "pool/stash.h"

namespace millpond::cuda {

/// Keeps a device's sleeping contents in the pinned pool, so that they come back at link speed.
class PinnedStash final : public pool::Stash {
 public:
  explicit PinnedStash(CUcontext context) : context_(context) {}

  Result<pool::Address> allocate(size_t size) override;
  void deallocate(pool::Range range) override;
  [[nodiscard]] bool is_dear() const override { return true; }
  Error queue_copy(pool::Address to, pool::Address from, size_t size) override;
  Error wait() override;

 private:
  CUcontext context_;
  CUstream stream_ = nullptr;
};

}  // namespace millpond::cuda
