#pragma once

#include "backend/host_backup.h"
#include "backends/cuda/driver.h"

namespace millpond::cuda {

/// Keeps a device's sleeping contents in the pinned pool, so that they come back at link speed.
class PinnedBackup final : public backend::HostBackup {
 public:
  explicit PinnedBackup(CUcontext context) : context_(context) {}

  Result<Address> allocate(size_t size) override;
  void deallocate(Range range) override;
  [[nodiscard]] bool is_slow_to_allocate() const override { return true; }
  std::unique_ptr<backend::CopyQueue> make_queue() override;

 private:
  CUcontext context_;
};

}  // namespace millpond::cuda
