#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <millpond/detail/arena_calls.h>

#include <memory>

namespace millpond::torch {

using c10::cuda::CUDACachingAllocator::CUDAAllocator;

/// A `MemPool`'s own allocator as a source for an arena; empty for null.
detail::ForeignSource as_source(c10::DeviceIndex device,
                                const std::shared_ptr<CUDAAllocator>& allocator);

/// Throws what such an allocator threw on this thread since the last call, or that it refused.
/// Until then it is not called again.
void rethrow_source_failure();

}  // namespace millpond::torch
