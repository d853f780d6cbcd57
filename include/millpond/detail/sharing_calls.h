#pragma once

// How the PyTorch adapter passes a block of a CUDA device to another process of the same user. All
// calls are thread-safe. Only in a build with CUDA.

#include <millpond/detail/export.h>
#include <millpond/result.h>

#include <array>
#include <cstddef>

namespace millpond::detail {

/// One of Millpond's, or one of CUDA's legacy handles.
using SharingHandle = std::array<char, 64>;

struct SharedBlock {
  SharingHandle handle{};
  /// From the address that opening the handle gives.
  size_t offset = 0;
};

/// For any live device memory, which the caller keeps live until the other process has closed it.
/// Memory that is not in the pool's pages gets a legacy handle, and needs its context current.
/// Orders no work and does not block; legal during capture.
MILLPOND_API Result<SharedBlock> share_block(void* ptr, size_t nbytes) noexcept;

/// Whether it is one of Millpond's, which only `open_block` takes.
MILLPOND_API bool is_own_handle(const SharingHandle& handle) noexcept;

/// Maps the block for the device `index`. It may wait up to ten seconds for the other process.
/// Orders no work; legal during capture.
MILLPOND_API Result<void*> open_block(const SharingHandle& handle, int index) noexcept;

/// Undoes one `open_block`. The last user of some pages waits for the device, except during a known
/// capture; it breaks any other.
MILLPOND_API void close_block(void* ptr) noexcept;

/// Lets the device's present peers reach the blocks that are open on it. Does not block; legal
/// during capture.
MILLPOND_API Error grant_open_blocks(int index) noexcept;

}  // namespace millpond::detail
