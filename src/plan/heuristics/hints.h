#pragma once

#include <vector>

#include "plan/instance.h"

namespace millpond::plan {

/// The fixed offsets, and hints that conflict neither with them nor with each other and end at or
/// below `height`; `kNoOffset` for the other items. Hints that all agree are all kept.
Offsets usable_hints(const Instance& instance, Bytes height);

}  // namespace millpond::plan
