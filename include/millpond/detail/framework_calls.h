#pragma once

// How the PyTorch and CuPy adapters reach the pool of the CUDA device `index`.
//
// Those frameworks reuse a block only on the stream that made it, so their programs may drop one
// that another stream is still reading. A block freed here is reused at once only by its own
// framework on its own stream. It goes anywhere else after all work that the device had at the
// free. All calls are thread-safe.

#include <millpond/detail/export.h>
#include <millpond/error.h>
#include <millpond/result.h>
#include <millpond/stream.h>

#include <cstddef>
#include <cstdint>

namespace millpond::detail {

enum class Framework : uint8_t { PyTorch = 1, CuPy };

/// One framework's name for a stream. It owns nothing, and may outlive the stream.
struct FrameworkStream {
  CUstream_st* handle = nullptr;
  /// Passes to a new stream with the handle.
  uintptr_t key = 0;
  /// Never passes on. Unknown if the stream was capturing.
  uint64_t id = 0;
  bool capturing = false;
};

/// For a stream that is never destroyed and is not capturing. Makes no driver call. As in the
/// frameworks' own pools, the null streams of all contexts count as one.
MILLPOND_API FrameworkStream name_lasting_stream(Framework framework, Stream stream) noexcept;

/// For any stream. Asks the driver, and does not block. Legal during capture.
MILLPOND_API Result<FrameworkStream> name_stream(Framework framework, int index,
                                                 Stream stream) noexcept;

// No device-wide event covers a context from cuCtxCreate, and nothing tells of one but asking which
// context is current. These two ask that, and in any other context do nothing more.

/// Call before each allocation. Refuses such a context, as it may be gone by the free. Does not
/// block; legal during capture.
MILLPOND_API Error check_context(int index) noexcept;

/// Call before each free, on the thread that drops the block. Makes the block wait for such a
/// context's work so far. Does not block. If it fails, as it then does during a capture, the block
/// must not be freed.
MILLPOND_API Error cover_context(int index) noexcept;

/// As `allocate_async`, on a stream that was just named. A request that needs more than the
/// stream holds may record a device-wide event, unless a capture is known. When memory is short the
/// host waits.
MILLPOND_API Result<void*> allocate_for(const FrameworkStream& stream, int index, size_t nbytes,
                                        size_t alignment) noexcept;

/// The same, but null unless the stream's own free memory has room. Makes no driver call.
MILLPOND_API void* reuse_for(const FrameworkStream& stream, int index, size_t nbytes,
                             size_t alignment) noexcept;

/// Takes back a block that was made on `stream`. Does not block, and is legal during capture. The
/// handle is used only with `may_be_capturing`, which says that it is alive: if it is capturing,
/// the block then stays with the graph. A failure also goes to the log handler.
MILLPOND_API Error deallocate_for(const FrameworkStream& stream, int index, void* ptr,
                                  bool may_be_capturing) noexcept;

/// As `DeviceAllocator::declare_use`.
MILLPOND_API Error declare_use(void* ptr, int index, Stream stream) noexcept;

/// Makes the device's later device-wide events cover the work of `peer` too, whose kernels may read
/// its blocks. Does not block; legal during capture.
MILLPOND_API Error cover_peer(int index, int peer) noexcept;

/// As `trim`, but it leaves pinned host memory, which the framework's next copy or sleep would pin
/// again.
MILLPOND_API Error trim_device(int index) noexcept;

/// The same, but only about `nbytes` of the memory that has no tag.
MILLPOND_API Error give_back(int index, size_t nbytes) noexcept;

/// Records the device-wide event that misses cannot during a capture, so that they can use what has
/// been freed so far. Call it just before announcing one. Does not block.
MILLPOND_API Error prepare_for_capture(int index) noexcept;

/// Call before a capture begins, and again after it has ended. No device-wide event is recorded in
/// between, on any device. Makes no driver call.
MILLPOND_API void announce_capture(bool begins) noexcept;

/// Makes no driver call.
MILLPOND_API bool is_capture_announced(int index) noexcept;

/// Says that the calling thread is about to take this many bytes, on any device, in blocks of up to
/// 1 MiB that will live and die together. Those then get larger pages, which are faster to map.
/// Call it with 0 afterwards. Makes no driver call.
MILLPOND_API void expect_small_blocks(size_t nbytes) noexcept;

/// Whether an adapter should offer its framework's copies to `stage_copy`. Not if the user has left
/// copies to the driver, or if the preloaded library sees them anyway. Makes no driver call.
MILLPOND_API Result<bool> wants_copies() noexcept;

/// `stage_copy` takes none that is smaller.
inline constexpr size_t kSmallestStagedCopy = size_t{256} << 10;

/// Does what `cudaMemcpyAsync` does between pageable memory and the device, where Millpond is
/// faster: the host's range is done with on return. Otherwise gives false, with nothing queued, as
/// it does on a capturing stream. Borrows both ranges.
MILLPOND_API Result<bool> stage_copy(void* dst, const void* src, size_t nbytes, int index,
                                     Stream stream) noexcept;

}  // namespace millpond::detail
