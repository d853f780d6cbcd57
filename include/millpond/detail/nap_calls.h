#pragma once

// A nap is the sleep of chosen blocks of a GPU, whatever their tags. Only the pages that hold no
// other block take part. All calls are thread-safe, block, and are not for use during capture.

#include <millpond/detail/export.h>
#include <millpond/result.h>
#include <millpond/span.h>

#include <cstddef>
#include <cstdint>

namespace millpond::detail {

/// Never 0, which stands for none.
using NapId = uint64_t;

struct NapBlock {
  const void* start = nullptr;
  size_t size = 0;
};

struct Nap {
  NapId id = 0;
  /// Of the blocks' own sizes, on the pages that take part.
  size_t bytes = 0;
};

/// Waits for the device, trims the pool, and chooses the pages. The blocks are borrowed for the
/// call, and any that is not the pool's is left out. Each is named whole. Until the nap's end they
/// may be freed, but not touched. Once all have been freed, a trim ends it.
MILLPOND_API Result<Nap> begin_nap(int index, Span<const NapBlock> blocks) noexcept;

/// Moves the contents of `leaving` to the host and gives its memory back, while `returning` comes
/// back and ends. Either may be 0, and `returning` may have ended. After a failure nothing is lost:
/// both are still napping, and either can be brought back.
MILLPOND_API Error exchange_naps(int index, NapId leaving, NapId returning) noexcept;

}  // namespace millpond::detail
