#pragma once

// The checkpoints of `reduce-overhead`.

#include <c10/cuda/CUDACachingAllocator.h>

namespace millpond::torch {

using c10::cuda::CUDACachingAllocator::AllocatorState;
using c10::cuda::CUDACachingAllocator::CheckpointDelta;

std::shared_ptr<AllocatorState> take_checkpoint(c10::DeviceIndex device, c10::MempoolId_t id);

/// Frees the pool's blocks, and allocates those of the checkpoint where they were.
CheckpointDelta rewind_to(const AllocatorState* checkpoint, c10::DeleterFnPtr deleter);

bool holds_exactly(c10::DeviceIndex device, c10::MempoolId_t id,
                   const std::unordered_set<void*>& blocks);

}  // namespace millpond::torch
