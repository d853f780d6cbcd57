#pragma once

// Millpond for C99, and for any language that can call C. Each function has the contract of the C++
// call of the same name, and works on the built-in pools, whatever allocator is registered.
//
// Every call is thread-safe and borrows its arguments only until it returns, unless it says
// otherwise. A null pointer where something is needed is `MILLPOND_ERROR_INVALID_ARGUMENT`.
//
// A struct that starts with `struct_size` may gain fields at its end. Zero it and set that field to
// its `sizeof`; zero is the default of every other field. The other structs never change.

#include <millpond/detail/export.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define MILLPOND_NOEXCEPT noexcept
extern "C" {
#else
#define MILLPOND_NOEXCEPT
#endif

// NOLINTBEGIN(modernize-use-using): C has only typedef.

// Failures. These calls never block, touch no stream and are legal during capture.

typedef uint32_t millpond_error_t;
enum {
  MILLPOND_OK = 0x00,
  /// The driver or the operating system failed a call that should have worked.
  MILLPOND_ERROR_INTERNAL = 0x01,
  /// The call is not possible now: after a sticky CUDA error, in a forked child, during capture.
  MILLPOND_ERROR_INVALID_STATE = 0x02,
  /// This device, or this version of the library, cannot do that.
  MILLPOND_ERROR_NOT_SUPPORTED = 0x10,
  /// A size, pointer, alignment, index or file is wrong.
  MILLPOND_ERROR_INVALID_ARGUMENT = 0x12,
  /// There is no such driver or file.
  MILLPOND_ERROR_NOT_FOUND = 0x20,
  /// Out of memory. Smaller requests may still succeed.
  MILLPOND_ERROR_MEMORY_ALLOCATION_FAILED = 0x21
};

/// The code's name, as a string of static lifetime.
MILLPOND_API const char* millpond_error_to_string(millpond_error_t error) MILLPOND_NOEXCEPT;

/// The cause of this thread's last failure, or "". A success does not clear it. The library owns
/// the text, which lasts until the thread's next failure.
MILLPOND_API const char* millpond_last_error_message(void) MILLPOND_NOEXCEPT;

/// The `CUresult` behind this thread's last failure, or 0 if the driver had no part in it.
MILLPOND_API int millpond_last_driver_error(void) MILLPOND_NOEXCEPT;

/// Hears of each failure in a call that returns no code, such as a double free. It may run on
/// several threads at once, and must not call the pool. `message` lasts only for the call.
typedef void (*millpond_log_handler_t)(millpond_error_t error, const char* message, void* context);

/// Replaces the handler, which C++ shares; null restores the default, which writes to standard
/// error. The caller keeps `context` alive while any thread may still report through it.
MILLPOND_API void millpond_set_log_handler(millpond_log_handler_t handler,
                                           void* context) MILLPOND_NOEXCEPT;

// Devices.

typedef int32_t millpond_device_type_t;
enum { MILLPOND_DEVICE_CPU = 0, MILLPOND_DEVICE_CUDA = 1 };

typedef struct millpond_device_t {
  millpond_device_type_t type;
  /// -1 is the calling thread's current device; the CPU has index 0 only.
  int32_t index;
} millpond_device_t;

/// A `cudaStream_t` or `CUstream`. Null is the legacy or the per-thread default stream, as it is
/// for CUDA calls in the same source file. The CPU device ignores it.
typedef struct CUstream_st* millpond_stream_t;

/// How many devices of this type can be used. With none, `millpond_last_error_message` says why.
/// The first CUDA call opens the driver. Legal during capture.
MILLPOND_API int32_t millpond_device_count(millpond_device_type_t type) MILLPOND_NOEXCEPT;

/// The strings belong to the library and last for ever.
typedef struct millpond_device_info_t {
  size_t struct_size;
  const char* name;
  size_t total_bytes;
  /// What the driver or the operating system has left, outside the pool.
  size_t free_bytes;
  /// The pool runs on virtual memory, and so can move idle pages.
  bool virtual_memory;
  /// Why it does not, or "".
  const char* fallback_reason;
} millpond_device_info_t;

/// Takes no memory and does not wait for the device; legal during capture.
MILLPOND_API millpond_error_t millpond_device_info(millpond_device_t device,
                                                   millpond_device_info_t* info) MILLPOND_NOEXCEPT;

// Allocation. The caller owns what is put in `*ptr`, which is null after a failure and for zero
// bytes. `alignment` is a power of two up to 2 MiB, or 0 for the default of 256. A device block may
// be freed by any of the calls, whichever allocated it. Freeing null does nothing, and a double or
// foreign free goes to the log handler and changes nothing.

/// The memory may be used at once, on any stream. Blocks only when memory is short. Not for use
/// during capture.
MILLPOND_API millpond_error_t millpond_allocate(void** ptr, size_t nbytes, size_t alignment,
                                                millpond_device_t device) MILLPOND_NOEXCEPT;

/// The bytes are not reused until all earlier work on the device has ended. Does not block; legal
/// during capture.
MILLPOND_API void millpond_deallocate(void* ptr, millpond_device_t device) MILLPOND_NOEXCEPT;

/// The memory is for work queued on `stream` from now on. Blocks only when memory is short. Legal
/// during capture, where the memory stays valid for as long as any graph made from that capture.
MILLPOND_API millpond_error_t millpond_allocate_async(void** ptr, size_t nbytes, size_t alignment,
                                                      millpond_device_t device,
                                                      millpond_stream_t stream) MILLPOND_NOEXCEPT;

/// Takes the block back once the work now on `stream` has ended. The caller orders every use before
/// this point on `stream`, or declares it. Does not block; legal during capture.
MILLPOND_API void millpond_deallocate_async(void* ptr, millpond_device_t device,
                                            millpond_stream_t stream) MILLPOND_NOEXCEPT;

/// Declares that work already queued on `stream` uses the block that starts at `ptr`, so that no
/// free lets it be reused before that work ends. Does not block; legal during capture.
MILLPOND_API millpond_error_t millpond_declare_use(void* ptr, millpond_device_t device,
                                                   millpond_stream_t stream) MILLPOND_NOEXCEPT;

/// Host memory that may be touched at once; pinned, for CUDA. May block while pages are pinned. Not
/// for use during capture.
MILLPOND_API millpond_error_t millpond_allocate_host(void** ptr, size_t nbytes, size_t alignment,
                                                     millpond_device_type_t type) MILLPOND_NOEXCEPT;

/// Copies in flight may go on using the memory. Legal during capture, and blocks only if the pinned
/// cache passes its limit.
MILLPOND_API void millpond_deallocate_host(void* ptr,
                                           millpond_device_type_t type) MILLPOND_NOEXCEPT;

// Bound streams: the fastest way into the pool. In return the holder keeps the stream alive until
// it is unbound, and announces its captures.

typedef struct millpond_bound_stream_t millpond_bound_stream_t;

/// The caller owns `*bound`, which is null after a failure. The per-thread default stream cannot be
/// bound. Does not block. `MILLPOND_ERROR_INVALID_STATE` if the stream is capturing.
MILLPOND_API millpond_error_t
millpond_bound_stream_bind(millpond_bound_stream_t** bound, millpond_device_t device,
                           millpond_stream_t stream) MILLPOND_NOEXCEPT;

/// Unbinds; the blocks stay valid, and null does nothing. Does not block; legal during an announced
/// capture.
MILLPOND_API void millpond_bound_stream_destroy(millpond_bound_stream_t* bound) MILLPOND_NOEXCEPT;

/// As `millpond_allocate_async` on this stream.
MILLPOND_API millpond_error_t millpond_bound_stream_allocate(millpond_bound_stream_t* bound,
                                                             void** ptr, size_t nbytes,
                                                             size_t alignment) MILLPOND_NOEXCEPT;

/// As `millpond_deallocate_async` on this stream.
MILLPOND_API void millpond_bound_stream_deallocate(millpond_bound_stream_t* bound,
                                                   void* ptr) MILLPOND_NOEXCEPT;

/// Call before the stream begins or joins a capture. Does not block.
MILLPOND_API millpond_error_t millpond_bound_stream_begin_capture(millpond_bound_stream_t* bound)
    MILLPOND_NOEXCEPT;

/// Call after the capture has ended. Does not block.
MILLPOND_API millpond_error_t millpond_bound_stream_end_capture(millpond_bound_stream_t* bound)
    MILLPOND_NOEXCEPT;

// Copies that block until the data has arrived. They run after earlier work on the legacy default
// stream, and are not legal during capture. A range that runs past the end of a pool block is
// `MILLPOND_ERROR_INVALID_ARGUMENT`, and two device ranges must not overlap.

MILLPOND_API millpond_error_t millpond_copy_host_to_device(
    void* dst, const void* src, size_t nbytes, millpond_device_t device) MILLPOND_NOEXCEPT;
MILLPOND_API millpond_error_t millpond_copy_device_to_host(
    void* dst, const void* src, size_t nbytes, millpond_device_t device) MILLPOND_NOEXCEPT;
MILLPOND_API millpond_error_t millpond_copy_device_to_device(
    void* dst, const void* src, size_t nbytes, millpond_device_t device) MILLPOND_NOEXCEPT;

typedef struct millpond_copy_t {
  void* dst;
  const void* src;
  size_t nbytes;
} millpond_copy_t;

/// Much faster for many small copies. Their order is not defined, so no two destinations overlap.
MILLPOND_API millpond_error_t millpond_copy_host_to_device_batch(
    const millpond_copy_t* copies, size_t count, millpond_device_t device) MILLPOND_NOEXCEPT;
MILLPOND_API millpond_error_t millpond_copy_device_to_host_batch(
    const millpond_copy_t* copies, size_t count, millpond_device_t device) MILLPOND_NOEXCEPT;

/// `MILLPOND_ERROR_NOT_FOUND` if there is no such file, and `MILLPOND_ERROR_INVALID_ARGUMENT` if it
/// is short or unreadable. A failure part way may leave part of `dst` written.
MILLPOND_API millpond_error_t
millpond_copy_file_to_device(void* dst, const char* path, uint64_t offset, size_t nbytes,
                             millpond_device_t device) MILLPOND_NOEXCEPT;

/// One copy of a batch from files: `nbytes` at `offset` in the file at `path`.
typedef struct millpond_file_copy_t {
  void* dst;
  const char* path;
  uint64_t offset;
  size_t nbytes;
} millpond_file_copy_t;

/// As `millpond_copy_file_to_device` for each, as one pipeline that takes no device memory. All are
/// checked before any is copied. Their order is not defined, so no two destinations overlap.
MILLPOND_API millpond_error_t millpond_copy_file_to_device_batch(
    const millpond_file_copy_t* copies, size_t count, millpond_device_t device) MILLPOND_NOEXCEPT;

// Copies queued on a stream, which borrow their ranges until they have run. With device and pinned
// memory they do not block and are legal during capture. Other host memory may make the call block,
// and as a source may be reused on return.

MILLPOND_API millpond_error_t millpond_copy_host_to_device_async(
    void* dst, const void* src, size_t nbytes, millpond_device_t device,
    millpond_stream_t stream) MILLPOND_NOEXCEPT;
MILLPOND_API millpond_error_t millpond_copy_device_to_host_async(
    void* dst, const void* src, size_t nbytes, millpond_device_t device,
    millpond_stream_t stream) MILLPOND_NOEXCEPT;
MILLPOND_API millpond_error_t millpond_copy_device_to_device_async(
    void* dst, const void* src, size_t nbytes, millpond_device_t device,
    millpond_stream_t stream) MILLPOND_NOEXCEPT;

// Statistics and limits.

#define MILLPOND_NO_LIMIT SIZE_MAX

/// `reserved_bytes` is `live_bytes + cached_bytes + pending_bytes + graph_bytes`. The figures are
/// exact when no other thread is in the pool.
typedef struct millpond_pool_stats_t {
  size_t struct_size;
  /// Held by callers, after rounding.
  size_t live_bytes;
  size_t peak_live_bytes;
  /// Physical memory that the pool holds.
  size_t reserved_bytes;
  size_t peak_reserved_bytes;
  /// Free, and known to be idle.
  size_t cached_bytes;
  /// Freed, behind work that is not yet known to have ended.
  size_t pending_bytes;
  /// Freed, and kept for a CUDA graph that still exists.
  size_t graph_bytes;
  size_t limit_bytes;
  uint64_t allocations;
  /// Driver or system calls that reserve, create, map, unmap or release memory.
  uint64_t memory_calls;
  /// Driver calls that record, query or wait for an event.
  uint64_t fence_calls;
  /// Would be live, or kept for a graph, but for a sleeping tag. It is in no other figure.
  size_t asleep_bytes;
  /// Pages of tags that are in host memory, and usable there. They are not in `reserved_bytes`.
  size_t host_bytes;
  size_t peak_host_bytes;
  size_t host_limit_bytes;
} millpond_pool_stats_t;

/// Does not wait for the device; legal during capture.
MILLPOND_API millpond_error_t millpond_pool_stats(millpond_device_t device,
                                                  millpond_pool_stats_t* stats) MILLPOND_NOEXCEPT;

/// The same for pinned host memory, which all CUDA devices share.
MILLPOND_API millpond_error_t millpond_pinned_stats(millpond_pool_stats_t* stats) MILLPOND_NOEXCEPT;

/// Restarts both peaks from the present figures. Does not block; legal during capture.
MILLPOND_API millpond_error_t millpond_reset_peak_stats(millpond_device_t device) MILLPOND_NOEXCEPT;

/// Gives every page with no live block on it back to the system. Blocks until the work that may
/// still use freed blocks has ended. Do not call it during a capture that has not used the pool.
MILLPOND_API millpond_error_t millpond_trim(millpond_device_t device) MILLPOND_NOEXCEPT;

/// Caps `reserved_bytes`, after a trim if the pool holds more. If it still holds more, the result
/// is `MILLPOND_ERROR_INVALID_STATE` and the old limit stays. Blocking and capture are as for
/// `millpond_trim`.
MILLPOND_API millpond_error_t millpond_set_memory_limit(millpond_device_t device,
                                                        size_t limit_bytes) MILLPOND_NOEXCEPT;

/// Whether an allocation may wait for a device that is far behind the host, rather than grow the
/// pool; see `millpond::set_throttle`. Does not block; legal during capture.
MILLPOND_API millpond_error_t millpond_set_throttle(millpond_device_t device,
                                                    bool on) MILLPOND_NOEXCEPT;

/// Caps the pinned memory that is kept after it is freed. Any excess is given back as in a trim.
MILLPOND_API millpond_error_t millpond_set_pinned_cache_limit(size_t limit_bytes) MILLPOND_NOEXCEPT;

// Recording. These calls wait for no device, and are legal during capture.

/// Replaces the file, in whose path "%p" stands for the process id, and records allocations in it
/// until `millpond_stop_trace` or the exit.
MILLPOND_API millpond_error_t millpond_start_trace(const char* path) MILLPOND_NOEXCEPT;

/// The same, with the call stack of each request. Each allocation then takes microseconds.
MILLPOND_API millpond_error_t millpond_start_trace_with_stacks(const char* path) MILLPOND_NOEXCEPT;

/// Blocks until the file is complete, and fails if any of it could not be written.
MILLPOND_API millpond_error_t millpond_stop_trace(void) MILLPOND_NOEXCEPT;

// Peers and network cards. Without virtual memory, these and the calls for tags and buffers below
// give `MILLPOND_ERROR_NOT_SUPPORTED`.

/// Lets work on `peer` use the pool's present and future memory on `device`, for good. Frees and
/// sleep wait only for `device`. May block; legal during capture.
MILLPOND_API millpond_error_t millpond_enable_peer_access(millpond_device_t device,
                                                          millpond_device_t peer) MILLPOND_NOEXCEPT;

/// Makes the pool's pages fit for GPUDirect RDMA, for good; they then never move or sleep. The pool
/// must have no live block. Blocking and capture are as for `millpond_trim`.
MILLPOND_API millpond_error_t millpond_enable_rdma(millpond_device_t device) MILLPOND_NOEXCEPT;

// Tags: groups of allocations that can give their memory back, and return at the same addresses.

/// Gives the calling thread's later allocations this tag; null for none. The name is copied. A pool
/// without virtual memory ignores tags. Does not block; legal during capture.
MILLPOND_API millpond_error_t millpond_set_current_tag(const char* tag) MILLPOND_NOEXCEPT;

/// The calling thread's tag, or null. The library owns the name, which lasts for ever. Does not
/// block; legal during capture.
MILLPOND_API const char* millpond_current_tag(void) MILLPOND_NOEXCEPT;

/// Until the matching end, every thread that has no tag of its own allocates with this one. Where
/// several overlap, the last to begin holds. Neither blocks; both are legal during capture.
MILLPOND_API millpond_error_t millpond_begin_tag_for_all_threads(const char* tag) MILLPOND_NOEXCEPT;
MILLPOND_API millpond_error_t millpond_end_tag_for_all_threads(const char* tag) MILLPOND_NOEXCEPT;

typedef int32_t millpond_contents_t;
enum { MILLPOND_CONTENTS_KEEP = 0, MILLPOND_CONTENTS_DROP = 1 };

/// Waits for all work on the device, then gives back the tag's memory there. Until the wake its
/// blocks may be freed but not touched. Not for use during capture.
MILLPOND_API millpond_error_t millpond_sleep_tag(millpond_device_t device, const char* tag,
                                                 millpond_contents_t contents) MILLPOND_NOEXCEPT;

/// Blocks until the memory is usable on any stream and by earlier graphs. After a failure the tag
/// is still asleep with nothing lost. Capture is as for `millpond_trim`.
MILLPOND_API millpond_error_t millpond_wake_tag(millpond_device_t device,
                                                const char* tag) MILLPOND_NOEXCEPT;

/// The tag's share of `millpond_pool_stats`. Does not wait for the device; legal during capture.
MILLPOND_API millpond_error_t millpond_tag_stats(millpond_device_t device, const char* tag,
                                                 millpond_pool_stats_t* stats) MILLPOND_NOEXCEPT;

typedef int32_t millpond_residence_t;
enum { MILLPOND_RESIDENCE_DEVICE = 0, MILLPOND_RESIDENCE_HOST = 1 };

/// Waits for all work on the device, then moves the tag's memory, which keeps its addresses. No
/// thread may launch work that uses the tag meanwhile. A failure loses nothing. Not for use during
/// capture.
MILLPOND_API millpond_error_t millpond_move_tag(millpond_device_t device, const char* tag,
                                                millpond_residence_t residence) MILLPOND_NOEXCEPT;

typedef int32_t millpond_overflow_t;
enum {
  MILLPOND_OVERFLOW_NEVER = 0,
  MILLPOND_OVERFLOW_NEW_MEMORY = 1,
  MILLPOND_OVERFLOW_ALL_MEMORY = 2
};

/// What of the tag goes to the host when a request would otherwise be refused. While that is all of
/// it, no thread may launch work that uses the tag, or allocate with it. Blocks until a move that
/// is under way has ended; legal during capture.
MILLPOND_API millpond_error_t millpond_set_tag_overflow(
    millpond_device_t device, const char* tag, millpond_overflow_t overflow) MILLPOND_NOEXCEPT;

/// Caps the device's `host_bytes`. Does not block; legal during capture.
MILLPOND_API millpond_error_t millpond_set_host_limit(millpond_device_t device,
                                                      size_t limit_bytes) MILLPOND_NOEXCEPT;

// Growable buffers: memory that grows and shrinks under one pointer. One thread at a time may use
// each.

typedef struct millpond_growable_buffer_t millpond_growable_buffer_t;

/// Reserves `capacity` bytes of addresses and no memory, under the current tag. The caller owns
/// `*buffer`, which is null after a failure. Does not block; legal during capture.
MILLPOND_API millpond_error_t
millpond_growable_buffer_create(millpond_growable_buffer_t** buffer, size_t capacity,
                                millpond_device_t device) MILLPOND_NOEXCEPT;

/// Waits for all work on the device; null does nothing. Do not call it during a capture that has
/// not used the pool.
MILLPOND_API void millpond_growable_buffer_destroy(millpond_growable_buffer_t* buffer)
    MILLPOND_NOEXCEPT;

/// Keeps the bytes below both sizes; new ones are usable at once on any stream. A failure changes
/// nothing. Growth blocks only when memory is short, and is legal during capture. Shrinking waits
/// for all work on the device, and is not.
MILLPOND_API millpond_error_t millpond_growable_buffer_resize(millpond_growable_buffer_t* buffer,
                                                              size_t size) MILLPOND_NOEXCEPT;

// These never block, and give zeros for null.
MILLPOND_API void* millpond_growable_buffer_data(const millpond_growable_buffer_t* buffer)
    MILLPOND_NOEXCEPT;
MILLPOND_API size_t millpond_growable_buffer_size(const millpond_growable_buffer_t* buffer)
    MILLPOND_NOEXCEPT;
MILLPOND_API size_t millpond_growable_buffer_capacity(const millpond_growable_buffer_t* buffer)
    MILLPOND_NOEXCEPT;
MILLPOND_API millpond_device_t
millpond_growable_buffer_device(const millpond_growable_buffer_t* buffer) MILLPOND_NOEXCEPT;

// Shared buffers: memory that several processes may map, and that lasts until its last buffer and
// descriptor are gone. One thread at a time may use each.

typedef struct millpond_shared_buffer_t millpond_shared_buffer_t;

typedef int32_t millpond_access_t;
enum { MILLPOND_ACCESS_READ_WRITE = 0, MILLPOND_ACCESS_READ_ONLY = 1 };

/// New memory, usable at once on any stream. The caller owns `*buffer`, which is null after a
/// failure. Blocks only when memory is short; legal during capture.
MILLPOND_API millpond_error_t millpond_shared_buffer_create(
    millpond_shared_buffer_t** buffer, size_t size, millpond_device_t device) MILLPOND_NOEXCEPT;

/// The same for the memory behind an export, read-only if either call asks so.
/// `MILLPOND_ERROR_INVALID_ARGUMENT` if a descriptor is missing or foreign.
MILLPOND_API millpond_error_t
millpond_shared_buffer_import_descriptors(millpond_shared_buffer_t** buffer, const int* descriptors,
                                          size_t count, millpond_access_t access) MILLPOND_NOEXCEPT;

/// Writes `*count` new file descriptors, close-on-exec, which the caller owns, passes on in order
/// and closes. There are two in this version. `*count` is 0 after a failure, as when `capacity` is
/// too small. Waits for no work; legal during capture.
MILLPOND_API millpond_error_t millpond_shared_buffer_export_descriptors(
    const millpond_shared_buffer_t* buffer, int* descriptors, size_t capacity, size_t* count,
    millpond_access_t access) MILLPOND_NOEXCEPT;

/// As `millpond_growable_buffer_destroy`.
MILLPOND_API void millpond_shared_buffer_destroy(millpond_shared_buffer_t* buffer)
    MILLPOND_NOEXCEPT;

// These never block, and give zeros for null.
MILLPOND_API void* millpond_shared_buffer_data(const millpond_shared_buffer_t* buffer)
    MILLPOND_NOEXCEPT;
MILLPOND_API size_t millpond_shared_buffer_size(const millpond_shared_buffer_t* buffer)
    MILLPOND_NOEXCEPT;
MILLPOND_API millpond_device_t millpond_shared_buffer_device(const millpond_shared_buffer_t* buffer)
    MILLPOND_NOEXCEPT;
MILLPOND_API millpond_access_t millpond_shared_buffer_access(const millpond_shared_buffer_t* buffer)
    MILLPOND_NOEXCEPT;

// The planner. It runs on the host, so its calls touch no stream and are legal during capture.

/// A time `[lower, upper)` inside a lifetime when only the bytes `[window_start, window_end)` of
/// the buffer are needed. A buffer's gaps do not overlap.
typedef struct millpond_plan_gap_t {
  int64_t lower;
  int64_t upper;
  size_t window_start;
  size_t window_end;
} millpond_plan_gap_t;

typedef struct millpond_plan_buffer_t {
  size_t struct_size;
  /// Live over `[lower, upper)`.
  int64_t lower;
  int64_t upper;
  size_t size;
  /// Of the offset; 0 is 1.
  size_t alignment;
  /// For messages; may be null.
  const char* name;
  const millpond_plan_gap_t* gaps;
  size_t gap_count;
  /// Buffers of higher weight get the earlier memories first.
  double weight;
  /// Which of the fields below count.
  bool has_memory, has_offset, has_hint, has_alias;
  /// An index into the problem's memories.
  uint32_t memory;
  /// Fixes the offset. Where there are several memories, the buffer must also name its own.
  size_t offset;
  /// An offset to try first.
  size_t hint;
  /// Puts the buffer at `alias_offset` inside the buffer with index `alias_parent`.
  size_t alias_parent;
  size_t alias_offset;
} millpond_plan_buffer_t;

typedef struct millpond_plan_memory_t {
  size_t struct_size;
  millpond_device_t device;
  bool has_capacity;
  size_t capacity;
  /// For messages; may be null.
  const char* name;
} millpond_plan_memory_t;

typedef struct millpond_plan_problem_t {
  size_t struct_size;
  const millpond_plan_buffer_t* buffers;
  size_t buffer_count;
  /// Fastest first. None means one memory on the CPU, of any size.
  const millpond_plan_memory_t* memories;
  size_t memory_count;
} millpond_plan_problem_t;

typedef struct millpond_plan_progress_t {
  size_t struct_size;
  uint32_t memory;
  /// The best so far for that memory; 0 until there is a plan.
  size_t arena_bytes;
  size_t lower_bound_bytes;
  double seconds;
} millpond_plan_progress_t;

typedef struct millpond_plan_options_t {
  size_t struct_size;
  bool has_time_limit, has_work_budget;
  /// Stops at the first plan within each memory's capacity, rather than look for the smallest.
  bool first_fit;
  /// 0 is all the cores that the process may use.
  uint32_t threads;
  /// 10 without `has_time_limit`. A first plan is made however short this is.
  double time_limit_seconds;
  /// Ends the search by work instead of time, so that the result is the same on every run. A unit
  /// is about a millisecond.
  uint64_t work_budget;
  /// Called about ten times a second on the calling thread, if not null. Returning false ends the
  /// search with the best plan so far.
  bool (*progress)(const millpond_plan_progress_t* progress, void* context);
  void* context;
} millpond_plan_options_t;

/// What one memory needs.
typedef struct millpond_plan_arena_t {
  millpond_device_t device;
  size_t size;
  size_t alignment;
  /// No arena for these buffers is smaller.
  size_t lower_bound_bytes;
} millpond_plan_arena_t;

typedef struct millpond_plan_placement_t {
  uint32_t memory;
  size_t offset;
  size_t size;
} millpond_plan_placement_t;

/// The caller provides and owns both arrays.
typedef struct millpond_plan_t {
  size_t struct_size;
  /// Each arena is proved to be the smallest that holds the buffers which were put in it.
  bool optimal;
  /// One for each memory, or one if the problem names none.
  millpond_plan_arena_t* arenas;
  size_t arena_count;
  /// One for each buffer.
  millpond_plan_placement_t* placements;
  size_t placement_count;
} millpond_plan_t;

/// Blocks until the plan is proved optimal or the search is ended, and fills `plan` with the best
/// one found; a failure leaves it alone. Null `options` are the defaults.
/// `MILLPOND_ERROR_MEMORY_ALLOCATION_FAILED` if the problem is proved not to fit,
/// `MILLPOND_ERROR_NOT_FOUND` if no fit was found in time, and `MILLPOND_ERROR_INTERNAL` if the
/// host runs out of memory.
MILLPOND_API millpond_error_t millpond_plan_memory(const millpond_plan_problem_t* problem,
                                                   const millpond_plan_options_t* options,
                                                   millpond_plan_t* plan) MILLPOND_NOEXCEPT;

/// Checks any planner's plan. `MILLPOND_ERROR_INVALID_STATE` names the first fault.
MILLPOND_API millpond_error_t millpond_check_plan(const millpond_plan_problem_t* problem,
                                                  const millpond_plan_t* plan) MILLPOND_NOEXCEPT;

// For ONNX Runtime's `gpu_external_alloc`, `gpu_external_free` and `gpu_external_empty_cache`.
// The cause of a failure goes to the log handler.

/// `millpond_allocate` on the current CUDA device. Null after a failure, and for zero bytes.
MILLPOND_API void* millpond_gpu_external_alloc(size_t nbytes) MILLPOND_NOEXCEPT;

/// `millpond_deallocate` on the CUDA device that holds the block.
MILLPOND_API void millpond_gpu_external_free(void* ptr) MILLPOND_NOEXCEPT;

/// `millpond_trim` on the current CUDA device.
MILLPOND_API void millpond_gpu_external_empty_cache(void) MILLPOND_NOEXCEPT;

// NOLINTEND(modernize-use-using)

#ifdef __cplusplus
}
#endif
#undef MILLPOND_NOEXCEPT

#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#include <millpond/detail/c_per_thread_stream.h>
#endif
