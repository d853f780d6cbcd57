#pragma once

#include <atomic>

#include "backends/cuda/driver.h"
#include "backends/host_memory.h"

namespace millpond::cuda {

/// Host memory pinned for every device. Plain segments, as one copy cannot span two registrations.
class PinnedPages final : public backends::HostPages {
 public:
  /// What a forked child finds there. Linux makes a copy of pinned pages at once, at each fork.
  enum class InChild : uint8_t { kCopy, kSameMemory, kZeros };

  /// Asks `in_child` for each segment.
  PinnedPages(CUcontext context, const std::atomic<InChild>& in_child)
      : context_(context), in_child_(in_child) {}

  Result<Address> allocate_segment(size_t size) override;
  Error free_segment(Range segment) override;

 private:
  CUcontext context_;
  const std::atomic<InChild>& in_child_;
};

/// That of the pinned pool.
extern std::atomic<PinnedPages::InChild> pool_in_child;

}  // namespace millpond::cuda
