#pragma once

#include <millpond/result.h>

#include "pool/range.h"

namespace millpond::pool {

/// The seam through which a sleeping pool keeps its contents in host memory. Only the first two
/// calls may be made at once by several threads.
class Stash {
 public:
  virtual ~Stash() = default;

  virtual Result<Address> allocate(size_t size) = 0;
  virtual void deallocate(Range range) = 0;
  /// Whether host memory is so slow to get and give back that it should outlast a wake.
  [[nodiscard]] virtual bool is_dear() const = 0;

  /// In either direction, and ordered with no other work.
  virtual Error queue_copy(Address to, Address from, size_t size) = 0;
  /// Blocks until the queued copies have ended.
  virtual Error wait() = 0;
};

}  // namespace millpond::pool
