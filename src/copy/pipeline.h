#pragma once

#include "copy/staging_area.h"

namespace millpond::copy {

/// What passes through a ring, seen as one run of bytes.
class StagedCopy {
 public:
  [[nodiscard]] virtual size_t size() const = 0;

  /// Moves a part between the caller's memory and `staged`. Runs on any thread.
  virtual void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept = 0;
  /// Whether every such move has worked.
  virtual Error host_status() { return Error::Ok; }

  /// Queues the move of a part between `staged` and the device.
  virtual Error move_on_device(size_t offset, size_t size, uint8_t* staged, Channel channel) = 0;

 protected:
  ~StagedCopy() = default;
};

// In both, workers only copy memory. The calling thread makes every driver call, since they
// contend, and all on one stream, which is what orders the copy. It gathers finished pieces into
// transfers that start small, so that the link is busy early, and grow, so that their overhead
// vanishes. Both give false, with nothing queued, if there is no ring.

/// Returns when the last part is queued; the caller's memory is then done with.
Result<bool> upload(StagedCopy& copy, StagingArea& area, Channel channel);

/// Returns when the last part is in the caller's memory.
Result<bool> download(StagedCopy& copy, StagingArea& area, Channel channel);

}  // namespace millpond::copy
