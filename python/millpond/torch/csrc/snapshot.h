#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

namespace millpond::torch {

/// The segments of one private pool, or for (0, 0) all that the pool holds. What is in no private
/// pool has one segment for each stretch of addresses.
c10::cuda::CUDACachingAllocator::SnapshotInfo take_snapshot(c10::MempoolId_t id, bool with_history);

}  // namespace millpond::torch
