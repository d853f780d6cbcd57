#pragma once

#include "backends/cuda/driver.h"
#include "backends/host_memory.h"

namespace millpond::cuda {

/// Host memory pinned for every device. Plain segments, as one copy cannot span two registrations.
class PinnedPages final : public backends::HostPages {
 public:
  explicit PinnedPages(CUcontext context) : context_(context) {}

  Result<Address> allocate_segment(size_t size) override;
  Error free_segment(Range segment) override;

 private:
  CUcontext context_;
};

}  // namespace millpond::cuda
