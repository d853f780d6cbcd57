#pragma once

// The pinned pool, for a framework that sees for itself when a block's uses have ended. These calls
// record no device-wide event for its blocks, and the limit on that pool's cache does not drive
// them. All are thread-safe and legal during capture. Only in a build with CUDA.

#include <millpond/detail/export.h>
#include <millpond/detail/usage_calls.h>

namespace millpond::detail {

/// Not if the user has left pinned memory to the driver. Makes no driver call.
MILLPOND_API Result<bool> wants_pinned_memory() noexcept;

/// A forked child shares what the pool pins from now on, as it would `cudaHostAlloc`'s memory, and
/// gets no copy. Makes no driver call.
MILLPOND_API void share_pinned_with_children() noexcept;

/// The first call starts the CUDA device `index`. It blocks while it pins or unpins memory.
MILLPOND_API Result<void*> allocate_pinned_block(size_t nbytes, size_t alignment,
                                                 int index) noexcept;

/// No work may be using it. Does not block. A failure goes to the log handler.
MILLPOND_API void free_idle_pinned_block(void* ptr) noexcept;

/// Unpins about that much idle memory, unless a capture is known. The driver may wait for the
/// device.
MILLPOND_API Error give_back_pinned(size_t nbytes) noexcept;

/// All zero before the pool's start. Neither blocks.
MILLPOND_API Reserved reserved_pinned() noexcept;
MILLPOND_API void reset_pinned_peaks() noexcept;

}  // namespace millpond::detail
