#pragma once

#include <millpond/result.h>

#include <array>
#include <cstdint>

#include "backend/fences.h"
#include "core/range.h"

namespace millpond::backend {

/// Many small moves between one run of pinned memory and the device, made by one call. A back end
/// may pass it to a kernel as it is, so its layout is fixed.
struct Scatter {
  /// The two ends of a fragment have the same remainder by this.
  static constexpr size_t kWordSize = 16;

  struct Fragment {
    uint64_t device;
    /// From `staging`.
    uint32_t offset;
    uint32_t size;
  };

  uint64_t staging = 0;
  /// 1 to copy from `staging` to the device, 0 for the other way.
  uint32_t to_device = 0;
  uint32_t count = 0;
  std::array<Fragment, 255> fragments;
};

/// The seam through which the copy engine reaches one device. Thread-safe, and never destroyed
/// while a ring has its events.
///
/// A back end sets the calling thread up for the device before it starts a copy, and refuses one on
/// a capturing stream. Calls are made only within such a copy, but for those marked "at any time",
/// which must break no capture. Only the calls that say so block.
class Transfers {
 public:
  /// Blocks. The memory serves every device of the back end, and is the caller's.
  virtual Result<Address> allocate_pinned(size_t size) = 0;
  /// Blocks. At any time, once no work uses the memory.
  virtual Error free_pinned(Range memory) = 0;

  /// Tells the stream from all that the device has had, as a handle may pass to a new stream.
  virtual Result<uint64_t> stream_id(StreamHandle stream) = 0;
  /// Blocks until the stream's work has ended.
  virtual Error synchronize(StreamHandle stream) = 0;
  /// The same after a failure, which stays the thread's last one. False if this fails too.
  virtual bool synchronize_quietly(StreamHandle stream) = 0;

  /// Queues a copy between pinned memory and the device, in either direction.
  virtual Error queue_copy(void* dst, const void* src, size_t size, StreamHandle stream) = 0;
  /// The first call may block.
  virtual bool can_scatter() { return false; }
  /// Queues the moves, if `can_scatter`. `scatter` is done with on return.
  virtual Error queue_scatter(const Scatter& /*scatter*/, StreamHandle /*stream*/) {
    return Error::NotSupported;
  }

  /// The event is the caller's, and may be recorded again and again.
  virtual Result<EventHandle> create_event() = 0;
  /// At any time.
  virtual void destroy_event(EventHandle event) = 0;
  virtual Error record(EventHandle event, StreamHandle stream) = 0;
  /// Also within a copy on another device of the back end.
  virtual Result<bool> is_done(EventHandle event) = 0;
  /// Blocks until the event is done.
  virtual Error wait(EventHandle event) = 0;
  /// The same, at any time.
  virtual Error wait_outside_copy(EventHandle event) { return wait(event); }

 protected:
  ~Transfers() = default;
};

}  // namespace millpond::backend
