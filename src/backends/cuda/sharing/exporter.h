#pragma once

#include "backends/cuda/sharing/protocol.h"
#include "pool/heap/heap.h"

namespace millpond::cuda::sharing {

/// The heap of a device's pool whose blocks, in pages that can be exported, lie at this address.
pool::Heap* exporting_heap(Address address) noexcept;

/// A handle with which another process can map the pages of a range in that heap, for as long as
/// the heap has them all. The first call opens this process's socket. Does not wait for the device,
/// and is legal during capture.
Result<Handle> export_range(pool::Heap& heap, pool::Allocation allocation) noexcept;

}  // namespace millpond::cuda::sharing
