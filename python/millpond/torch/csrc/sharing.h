#pragma once

// The memory of tensors that pass between processes. PyTorch does the counting and the ordering.

#include <c10/cuda/CUDACachingAllocator.h>

namespace millpond::torch {

/// In the form that PyTorch takes for a bare handle of legacy IPC.
c10::cuda::CUDACachingAllocator::ShareableHandle share(void* data, size_t nbytes);

/// Maps it on the current device. `native` is PyTorch's own allocator, which opens its own handles.
std::shared_ptr<void> open_shared(const std::string& handle,
                                  c10::cuda::CUDACachingAllocator::CUDAAllocator& native);

c10::cuda::CUDACachingAllocator::CUDAAllocator& started(
    c10::cuda::CUDACachingAllocator::CUDAAllocator& native);

}  // namespace millpond::torch
