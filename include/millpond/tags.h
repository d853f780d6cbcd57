#pragma once

// A tag names a group of allocations from the built-in pools, which has its own pages and
// statistics, and can sleep: give its memory back, and later return at the same addresses.

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/pool.h>
#include <millpond/result.h>

#include <cstdint>

namespace millpond {

/// Gives the calling thread's later allocations this tag, on every device; null for none. The name
/// is copied. It has 1 to 255 bytes and no control characters, and a process has at most 128. A
/// pool without virtual memory ignores tags. Does not block; legal during capture.
MILLPOND_API Error set_current_tag(const char* tag) noexcept;

/// The calling thread's tag, or null. The library owns the name, which lasts for ever. Does not
/// block; legal during capture.
MILLPOND_API const char* current_tag() noexcept;

/// Sets the calling thread's tag, and puts the earlier one back at its end.
class TagScope final {
 public:
  explicit TagScope(const char* tag) noexcept
      : earlier_(current_tag()), error_(set_current_tag(tag)) {}
  ~TagScope() { (void)set_current_tag(earlier_); }
  TagScope(const TagScope&) = delete;
  TagScope& operator=(const TagScope&) = delete;

  /// That of `set_current_tag`. After a failure the earlier tag is still current.
  [[nodiscard]] Error error() const { return error_; }

 private:
  const char* earlier_;
  Error error_;
};

enum class Contents : uint8_t {
  /// In host memory, pinned for CUDA, which then stays for the next sleep until a
  /// `trim` finds the tag awake or empty.
  Keep,
  /// They are undefined after the wake.
  Drop,
};

// These three are thread-safe. They give `Error::NotFound` for a tag that no thread has ever set,
// and `Error::NotSupported` without virtual memory.

/// Waits for all work on the device, then gives back the tag's memory there. Until the wake its
/// blocks may be freed but not touched, and allocating or copying with it is `Error::InvalidState`;
/// so is a second sleep. If the contents cannot be saved, it stays awake. If a page cannot be given
/// back, it is asleep, and another call tries again.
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

}  // namespace millpond
