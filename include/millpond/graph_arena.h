#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/result.h>
#include <millpond/stream.h>

namespace millpond {

namespace detail {
struct SharedArena;
}

/// Lets CUDA graphs share their temporary memory; by default each has its own. A capture reuses the
/// bytes that earlier captures on the arena have freed. So the graphs must never run at the same
/// time, and a block that one leaves live may be overwritten when an earlier one replays.
///
/// Move-only. The memory returns to the pool when this object and all the graphs are gone.
class MILLPOND_API GraphArena final {
 public:
  /// An empty arena in a CUDA device's built-in pool. Does not block; legal during capture.
  static Result<GraphArena> create(Device device);

  GraphArena() = default;
  /// Does not block; legal during capture.
  ~GraphArena();
  GraphArena(GraphArena&& other) noexcept;
  GraphArena& operator=(GraphArena&& other) noexcept;
  GraphArena(const GraphArena&) = delete;
  GraphArena& operator=(const GraphArena&) = delete;

  /// Serves the capture that `stream` is in, forked streams included, from this arena. Call it just
  /// after the capture begins. `Error::InvalidState` if the stream is not capturing, the capture
  /// has already used the pool, or another capture on this arena is under way. Does not block.
  Error attach(Stream stream);

 private:
  explicit GraphArena(detail::SharedArena* arena) : arena_(arena) {}

  detail::SharedArena* arena_ = nullptr;
};

}  // namespace millpond
