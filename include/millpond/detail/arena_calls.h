#pragma once

// How the PyTorch adapter keeps its private pools in the pool of the CUDA device `index`.
//
// A private arena keeps all memory that it has had until it is released, since a graph may use any
// of it. A freed block is reused at once on the stream that made it, and on no other. All calls are
// thread-safe, and legal during a capture that has been announced.

#include <millpond/detail/export.h>
#include <millpond/error.h>
#include <millpond/result.h>
#include <millpond/span.h>
#include <millpond/stream.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace millpond::detail {

struct PrivateArena;
struct ArenaCheckpoint;

/// A stream, told apart from others that have had its handle. The handle is only a name.
struct ArenaStream {
  CUstream_st* handle = nullptr;
  /// 0 for one that is never destroyed. Otherwise CUDA's id, or in a capture the handle's
  /// generation.
  uint64_t id = 0;
  bool captured = false;
};

/// Memory that is not Millpond's. Neither function throws, and no lock is held when it is called.
struct ForeignSource {
  /// Null if it refuses. No block is aligned better than what this gives.
  std::function<void*(size_t)> allocate;
  /// Only when no work can be using the memory. False if it failed, and may be tried again.
  std::function<bool(void*, size_t)> deallocate;
};

/// Its memory comes from `source`, which only `reserved_on` and `limit_with_foreign_memory` count;
/// or if that is empty, from the heap of the calling thread's tag. Does not block. The last owner
/// releases it, and must first free its blocks, and see that `trim_arena` leaves nothing.
MILLPOND_API Result<std::shared_ptr<PrivateArena>> make_arena(int index,
                                                              ForeignSource source) noexcept;

/// Gives each later block a segment of its own, which is reused only whole. The arena has no blocks
/// yet, and can then have no checkpoint. Makes no driver call.
MILLPOND_API Error stop_splitting(PrivateArena& arena) noexcept;

/// A request that needs more than the stream has in the arena may record a device-wide event,
/// unless a capture is known. When memory is short the host waits.
MILLPOND_API Result<void*> allocate_in(PrivateArena& arena, const ArenaStream& stream,
                                       size_t nbytes, size_t alignment) noexcept;

/// The same, but null unless the stream has room at hand. Makes no driver call, and waits for none.
MILLPOND_API void* reuse_in(PrivateArena& arena, const ArenaStream& stream, size_t nbytes,
                            size_t alignment) noexcept;

/// With the stream and size that it was made with. The caller has ordered every use before that
/// stream's later work.
/// Does not block. A failure also goes to the log handler.
MILLPOND_API Error deallocate_in(PrivateArena& arena, const ArenaStream& stream, void* ptr,
                                 size_t nbytes) noexcept;

/// Says that no graph is left, and no allocation is under way. Its free memory, and each live block
/// when that is freed, goes back after all work that the device has by then. A later allocation
/// starts afresh. Does not block.
MILLPOND_API Error release_arena(PrivateArena& arena) noexcept;

/// Gives a foreign source the segments that releases have left empty, and returns the bytes that
/// the arena still has from one. Waits for the device, and gives back nothing during a known
/// capture.
MILLPOND_API Result<size_t> trim_arena(PrivateArena& arena) noexcept;
/// The same figure. Does not block.
MILLPOND_API size_t foreign_bytes(PrivateArena& arena) noexcept;

/// Where these live blocks are. The checkpoint must not be used after the arena is gone. Makes no
/// driver call.
MILLPOND_API Result<std::shared_ptr<ArenaCheckpoint>> checkpoint_arena(
    PrivateArena& arena, Span<void* const> blocks) noexcept;

/// Allocates them again at the same addresses: all, or none if any of their bytes is in use or the
/// arena has been released since. Makes no driver call.
MILLPOND_API Error rewind_arena(PrivateArena& arena, const ArenaCheckpoint& checkpoint) noexcept;

struct ArenaBlock {
  void* start = nullptr;
  size_t size = 0;
  CUstream_st* stream = nullptr;
};

/// A stretch of addresses that an arena holds. A foreign source's are the segments that it gave.
struct ArenaSegment {
  void* start = nullptr;
  size_t size = 0;
  CUstream_st* stream = nullptr;
  bool is_small = false;
  /// In order.
  std::vector<ArenaBlock> blocks;
};

/// The arena's free memory and these live blocks of it, in order. Makes no driver call.
MILLPOND_API Result<std::vector<ArenaSegment>> describe_arena(
    PrivateArena& arena, Span<const ArenaBlock> blocks) noexcept;

}  // namespace millpond::detail
