#pragma once

// Controls for the built-in pool of each device. All are thread-safe, and none affects an allocator
// that the user has registered.

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/result.h>

#include <cstddef>
#include <cstdint>

namespace millpond {

inline constexpr size_t kNoLimit = SIZE_MAX;

/// A pool's figures. `reserved_bytes + host_bytes` is `live_bytes + cached_bytes + pending_bytes +
/// graph_bytes`. They are exact when no other thread is in the pool.
struct PoolStats {
  /// Held by callers, after rounding: at most 255 bytes or an eighth more than was asked for, or up
  /// to 8 KiB more for a block with extra alignment or from a capture.
  size_t live_bytes = 0;
  size_t peak_live_bytes = 0;
  /// Physical memory that the pool holds on the device.
  size_t reserved_bytes = 0;
  size_t peak_reserved_bytes = 0;
  /// Free, and known to be idle.
  size_t cached_bytes = 0;
  /// Freed, behind work that is not yet known to have ended.
  size_t pending_bytes = 0;
  /// Freed, and kept for a CUDA graph that still exists.
  size_t graph_bytes = 0;
  size_t limit_bytes = kNoLimit;
  uint64_t allocations = 0;
  /// Driver or system calls that reserve, create, map, unmap or release memory.
  uint64_t memory_calls = 0;
  /// Driver calls that record, query or wait for an event.
  uint64_t fence_calls = 0;
  /// Would be live, or kept for a graph, but for a sleep. It is in no other figure.
  size_t asleep_bytes = 0;
  /// Pages of tags that are in host memory, and usable there.
  size_t host_bytes = 0;
  size_t peak_host_bytes = 0;
  size_t host_limit_bytes = kNoLimit;
};

/// Does not wait for the device; legal during capture.
MILLPOND_API Result<PoolStats> pool_stats(Device device) noexcept;

/// Restarts both peaks from the present figures. Does not block; legal during capture.
MILLPOND_API Error reset_peak_stats(Device device) noexcept;

/// Gives every page with no live block on it back to the system; for a CUDA device, idle pinned
/// host memory too. Blocks until the work that may still use freed blocks has ended. During a
/// capture that has used the pool it gives back only what it can prove idle; do not call it during
/// any other capture.
MILLPOND_API Error trim(Device device) noexcept;

/// Caps `reserved_bytes`; `kNoLimit` lifts the cap. If the pool holds more it is trimmed first,
/// with the blocking and capture rules of `trim`. If it still holds more, the result is
/// `Error::InvalidState` and the old limit stays. `MILLPOND_LIMIT` sets the first value.
MILLPOND_API Error set_memory_limit(Device device, size_t limit_bytes) noexcept;

/// Whether an allocation may wait for a device that is far behind the host, rather than grow the
/// pool: when more than 1 GiB, and more than the peak of live bytes, is pending. It waits for the
/// oldest of that memory, with a time limit, and never during a known capture. Until this call or
/// `MILLPOND_THROTTLE` says otherwise, only PyTorch's and CuPy's allocations do. Does not block;
/// legal during capture.
MILLPOND_API Error set_throttle(Device device, bool on) noexcept;

/// Lets work on `peer` read and write the pool's present and future memory on `device`, for good.
/// Frees and sleep wait only for `device`, so declare or order the peer's uses.
/// `Error::NotSupported` without virtual memory or a link between the two. May block; legal during
/// capture.
MILLPOND_API Error enable_peer_access(Device device, Device peer) noexcept;

/// Makes the pool's pages fit for GPUDirect RDMA, for good. They then never move or sleep, and go
/// back only through `trim`, a lower limit, or the buffer that owns them. `Error::InvalidState`
/// unless the pool has no live block, and `Error::NotSupported` if the device cannot. Blocking and
/// capture are as for `trim`. `MILLPOND_RDMA=1` does the same for every GPU from the start.
MILLPOND_API Error enable_rdma(Device device) noexcept;

/// The figures of the pinned host memory behind CUDA's `allocate_host`, which all devices share.
/// The copies' staging area is not counted. Does not wait for a device; legal during capture.
MILLPOND_API Result<PoolStats> pinned_stats() noexcept;

/// Caps the pinned memory that is kept after it is freed: 2 GiB at first, and `kNoLimit` for no
/// cap. If more is kept now, it is given back with the blocking and capture rules of `trim`.
MILLPOND_API Error set_pinned_cache_limit(size_t limit_bytes) noexcept;

/// Why a request could not be met.
struct OutOfMemoryReport {
  Device device;
  size_t requested_bytes = 0;
  size_t device_free_bytes = 0;
  PoolStats stats;
  /// How many times the handler has already asked to retry this request.
  uint32_t retries = 0;
};

/// Called on the allocating thread, with no lock held, when a request is about to fail. It may free
/// memory or raise the limit, and returns true for another try. It must not throw. An allocation
/// that fails inside the handler does not call it again.
using OutOfMemoryHandler = bool (*)(const OutOfMemoryReport& report, void* context);

/// Replaces the device's handler; null removes it. The caller owns `context` and keeps it alive
/// while any thread may still be in the handler. Does not block; legal during capture.
MILLPOND_API Error set_out_of_memory_handler(Device device, OutOfMemoryHandler handler,
                                             void* context = nullptr) noexcept;

}  // namespace millpond
