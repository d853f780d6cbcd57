#pragma once

// A tag names a group of allocations from the built-in pools, which has its own pages and
// statistics. It can sleep: give its memory back, and later return at the same addresses. It can
// also live in host memory.

#include <millpond/detail/export.h>
#include <millpond/detail/tag_calls.h>
#include <millpond/device.h>
#include <millpond/pool.h>
#include <millpond/result.h>

#include <cstdint>

namespace millpond {

/// Gives the calling thread's later allocations this tag, on every device; null for none of its
/// own. The name is copied. It has 1 to 255 bytes and no control characters, and a process has at
/// most 128. A pool without virtual memory ignores tags. Does not block; legal during capture.
MILLPOND_API Error set_current_tag(const char* tag) noexcept;

/// The calling thread's own tag, or null. The library owns the name, which lasts for ever. Does not
/// block; legal during capture.
MILLPOND_API const char* current_tag() noexcept;

/// Until the matching end, every thread that has no tag of its own allocates with this one. Where
/// several overlap, the last to begin holds. Both are thread-safe, do not block, and are legal
/// during capture.
MILLPOND_API Error begin_tag_for_all_threads(const char* tag) noexcept;
MILLPOND_API Error end_tag_for_all_threads(const char* tag) noexcept;

enum class Threads : uint8_t {
  This,
  /// Also every thread that has no tag of its own.
  All,
};

/// Sets the calling thread's tag, and puts the earlier one back at its end. With null the thread
/// has no tag meanwhile, not even that of all threads.
class TagScope final {
 public:
  explicit TagScope(const char* tag, Threads threads = Threads::This) noexcept
      : error_(detail::enter_tag_scope(tag, threads == Threads::All, undo_)) {}
  ~TagScope() { detail::leave_tag_scope(undo_); }
  TagScope(const TagScope&) = delete;
  TagScope& operator=(const TagScope&) = delete;

  /// That of `set_current_tag`. After a failure the earlier tag is still current.
  [[nodiscard]] Error error() const { return error_; }

 private:
  detail::TagScopeUndo undo_;
  Error error_;
};

enum class Contents : uint8_t {
  /// In host memory, pinned for CUDA, which then stays for the next sleep until a
  /// `trim` finds the tag awake or empty.
  Keep,
  /// They are undefined after the wake.
  Drop,
};

// The rest are thread-safe. All but `set_tag_overflow` give `Error::NotFound` for a tag that no
// thread has ever set, and all give `Error::NotSupported` without virtual memory.

/// Waits for all work on the device, then gives back the tag's memory there. Until the wake its
/// blocks may be freed but not touched, and allocating or copying with it is `Error::InvalidState`;
/// so is a second sleep. No other thread may be inside a copy of its blocks. If the contents cannot
/// be saved, it stays awake. If a page cannot be given back, it is asleep, and another call tries
/// again. If the tag had no blocks, the log handler hears of it.
///
/// `Error::InvalidState` during a capture that has used the pool; do not call it during any other.
MILLPOND_API Error sleep_tag(Device device, const char* tag, Contents contents) noexcept;

/// Brings the memory back, and blocks until it is usable on any stream and by earlier graphs. After
/// a failure the tag is still asleep with nothing lost. `Error::InvalidState` if it was not asleep.
/// Capture is as for `trim`.
MILLPOND_API Error wake_tag(Device device, const char* tag) noexcept;

/// The tag's share of `pool_stats`, with the device's limit. Does not wait for the device; legal
/// during capture.
MILLPOND_API Result<PoolStats> tag_stats(Device device, const char* tag) noexcept;

// A tag's pages can be in host memory, at the same addresses, where kernels reach them over the
// link. These give `Error::NotSupported` on a device that cannot do that.

enum class Residence : uint8_t { Device, Host };

/// Waits for all work on the device, then moves the tag's memory, and makes its later growth go
/// there too. Blocks until any stream and earlier graphs can use it. No thread may launch work that
/// uses the tag meanwhile. Without room, or while another process uses some of it, nothing moves.
/// After any other failure nothing is lost, and another call takes it up. Capture is as for
/// `sleep_tag`.
MILLPOND_API Error move_tag(Device device, const char* tag, Residence residence) noexcept;

/// What of a tag goes to the host, as far as needed, when a request would otherwise be refused.
enum class Overflow : uint8_t {
  Never,
  /// What the tag itself grows by. That moves nothing, so it is safe at any time.
  NewMemory,
  /// Also what it has, for any thread's request, which first waits for the device. While this is
  /// set, no thread may launch work that uses the tag, or allocate with it.
  AllMemory,
};

/// Blocks until a move that is under way has ended. Legal during capture, in which nothing moves.
MILLPOND_API Error set_tag_overflow(Device device, const char* tag, Overflow overflow) noexcept;

/// Caps the device's `host_bytes`; `kNoLimit`, as at first, lifts the cap. `Error::InvalidState` if
/// more is there now. Does not block; legal during capture.
MILLPOND_API Error set_host_limit(Device device, size_t limit_bytes) noexcept;

}  // namespace millpond
