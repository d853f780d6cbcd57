#pragma once

#include <cstddef>

namespace millpond::copy {

// One core's memcpy from main memory is bound by latency. These read four pages side by side, so
// that four prefetch streams run at once. Without AVX-512 they are memcpy.

void bulk_copy(void* dst, const void* src, size_t size) noexcept;

/// Also writes past the cache, which saves reading each destination line first.
void bulk_copy_past_cache(void* dst, const void* src, size_t size) noexcept;

/// Moves lines from this core's caches to the shared one, where the processor can. A device that
/// writes to lines which cores still hold runs at half speed.
void demote(const void* start, size_t size) noexcept;

}  // namespace millpond::copy
