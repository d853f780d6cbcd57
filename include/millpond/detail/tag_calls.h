#pragma once

// What scopes and adapters need of tags. Unless it says so, none blocks, and all are legal during
// capture.

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/result.h>
#include <millpond/span.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace millpond::detail {

struct TagScopeUndo {
  size_t earlier_choice = 0;
  /// Null unless it has begun for all threads.
  const char* tag_of_all_threads = nullptr;
};

/// See `TagScope`. The second is called on the same thread, after a failure too.
MILLPOND_API Error enter_tag_scope(const char* tag, bool for_all_threads,
                                   TagScopeUndo& undo) noexcept;
MILLPOND_API void leave_tag_scope(const TagScopeUndo& undo) noexcept;

/// Whether the calling thread's allocations get a tag, its own or that of all threads.
MILLPOND_API bool is_tagging() noexcept;

/// As `sleep_tag`, but it tells the caller of an empty tag, and not the log: it gives null, or the
/// warning, which lasts until the thread's next failure.
MILLPOND_API Result<const char*> sleep_tag_or_warn(Device device, const char* tag,
                                                   bool keep) noexcept;

/// Where a tag's sleep keeps a range, piece by piece; none unless it is asleep with its contents.
/// The pieces may be read and written until the wake. Blocks while that tag falls asleep or wakes.
MILLPOND_API Result<std::vector<Span<uint8_t>>> find_asleep(const void* start,
                                                            size_t nbytes) noexcept;

struct TagOfAddress {
  /// Null if the address is in no tag. It lasts for ever.
  const char* name = nullptr;
  Device device;
  bool is_asleep = false;
};

MILLPOND_API TagOfAddress tag_of_address(const void* address) noexcept;

/// Bit `i` is set if the pool of GPU `i` has started.
MILLPOND_API uint64_t started_gpus() noexcept;

}  // namespace millpond::detail
