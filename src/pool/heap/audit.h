#pragma once

#include "pool/heap/tracked_blocks.h"
#include "pool/pages/home_range.h"

namespace millpond::pool {

/// Walks every page by the block map, and requires the other structures to tell the same story. No
/// other thread may be in the heap.
Error audit(const BlockMap& map, const PageTable& pages, const HomeRange& home,
            const StreamCaches& caches, const DebugBlocks& debug,
            const TrackedBlocks& tracked) DEVICE_LOCKED;

/// Logs the tracked blocks that are still live, which in debug mode are all.
void report_leaks(const StreamCaches& caches, const TrackedBlocks& tracked) DEVICE_LOCKED;

}  // namespace millpond::pool
