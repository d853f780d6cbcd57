#pragma once

#include "cli/report/report.h"

namespace millpond::cli {

/// Turns the addresses in the blocks' `offset` into places on one short axis, and sets `height` and
/// `views_offset`. Blocks in `[home_start, home_end)` keep their order and spacing, less the long
/// runs of addresses that none of them ever uses. The others are in views, whose addresses are the
/// system's arbitrary choice, so they are stacked above. The blocks are sorted by `begin`.
void fold_addresses(Picture& picture, size_t home_start, size_t home_end);

}  // namespace millpond::cli
