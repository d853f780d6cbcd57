#pragma once

#include <atomic>
#include <optional>

#include "core/range.h"

namespace millpond::backends {

/// Addresses for a process that has a limit on them. They are not reserved, so only those that are
/// mapped count. They stay free because the kernel places mappings beside those that it has, and
/// these are many times the limit away from any. Thread-safe.
class SparseAddresses {
 public:
  /// Has none if there is no limit, or no such place.
  SparseAddresses();

  /// `size` is whole granules. Nothing is given back.
  std::optional<Address> take(size_t size);
  [[nodiscard]] bool contains(Range range) const { return all_.contains(range); }

  /// Maps the range with no access, unless something is there. On failure, sets errno.
  static bool occupy(Range range);

 private:
  const Range all_;
  std::atomic<Address> next_{all_.start};
};

}  // namespace millpond::backends
