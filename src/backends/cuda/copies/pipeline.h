#pragma once

#include "backends/cuda/copies/staging.h"

namespace millpond::cuda {

/// What passes through a ring, seen as one run of bytes.
class Cargo {
 public:
  [[nodiscard]] virtual size_t size() const = 0;

  /// Moves a part between the caller's memory and `staged`. Runs on any thread.
  virtual void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept = 0;
  /// Whether every such move has worked.
  virtual Error host_status() { return Error::Ok; }

  /// Queues the move of a part between `staged` and the device.
  virtual Error move_on_device(size_t offset, size_t size, uint8_t* staged, CUstream stream) = 0;

 protected:
  ~Cargo() = default;
};

// In both, workers only copy memory. The calling thread makes every driver call, since they
// contend, and all on one stream, which is what orders the copy. It gathers finished pieces into
// transfers that start small, so that the link is busy early, and grow, so that their overhead
// vanishes.

/// Returns when the last part is queued; the caller's memory is then done with.
Error upload(Cargo& cargo, Ring& ring, CUstream stream);

/// Returns when the last part is in the caller's memory.
Error download(Cargo& cargo, Ring& ring, CUstream stream);

}  // namespace millpond::cuda
