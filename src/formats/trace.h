#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "formats/input_error.h"

namespace millpond::formats {

inline constexpr size_t kMaxTraceStreams = 4096;

enum class Action : uint8_t { Allocate, Free };

struct TraceEvent {
  /// The bytes requested, on a free too. May be zero.
  size_t size;
  /// Stands for the block while it is live, and is then reused. Below `Trace::slot_count`.
  uint32_t slot;
  /// Below `Trace::stream_count`. A free may be on another stream than its allocation.
  uint16_t stream;
  Action action;
};

/// A checked trace, in a form that can be replayed with array look-ups alone.
struct Trace {
  /// Balanced: blocks that the file never frees are freed at the end, each on its own stream.
  std::vector<TraceEvent> events;
  /// The line of each event, kept apart so that a timed loop does not load it. An added free has
  /// the line of its allocation.
  std::vector<uint32_t> lines;
  /// The most blocks that are live at once.
  size_t slot_count = 0;
  size_t stream_count = 0;
  /// At least one.
  size_t allocations = 0;
  size_t peak_live_bytes = 0;
};

/// Reads the bytes of a file with the columns `action,id,size,stream`. Throws InputError.
/// `ids`, if given, gets the id of each allocation in turn.
Trace parse_trace(std::string bytes, std::vector<std::string>* ids = nullptr);

/// The same from a path.
Trace read_trace(const std::string& path);

}  // namespace millpond::formats
