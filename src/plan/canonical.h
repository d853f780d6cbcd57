#pragma once

#include <span>
#include <vector>

#include "plan/instance.h"
#include "plan/units.h"

namespace millpond::plan {

/// Some units as an instance, and the way back.
struct Canonical {
  Instance instance;
  /// The unit of each item. Units that are never live have none.
  std::vector<uint32_t> unit_of;
  /// The bytes in one of the instance's.
  Bytes scale = 1;
  /// In the instance's terms, and counting the units that have no item.
  Bytes lower_bound = 0;
};

/// Throws std::bad_alloc.
Canonical make_canonical(const Units& all, std::span<const uint32_t> chosen);

}  // namespace millpond::plan
