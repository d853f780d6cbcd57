#pragma once

#include <cstddef>

namespace millpond::torch {

/// Whether the calling thread is allocating what PyTorch keeps for every model: a workspace of
/// cuBLAS, or a generator's state for graphs. PyTorch does not say so, but the callers' names do.
/// `caller` is the address that the allocator returns to. Thread-safe.
bool is_for_every_model(const void* caller, size_t nbytes);

}  // namespace millpond::torch
