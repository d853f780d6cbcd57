#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/frame.h"
#include "formats/input_error.h"

namespace millpond::formats {

inline constexpr size_t kMaxTraceStreams = 4096;
inline constexpr size_t kMaxTraceDevices = 256;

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
  /// The device whose rows these are: "cpu", "cuda:N" or "pinned". Empty if the file names none.
  std::string device;
  /// The stream that stands for calls made with no stream, if there are any.
  std::optional<uint16_t> no_stream;
  /// What the user should be told, such as that the file was cut short. Without the file's name.
  std::vector<std::string> warnings;
};

/// A request that the traced program was refused, for lack of memory.
struct TraceRefusal {
  size_t size = 0;
  /// How many of the trace's events came before it.
  size_t events_before = 0;
  /// An index into `TraceDetails::stacks`.
  uint32_t stack = 0;
};

/// What the file says beyond what a replay needs.
struct TraceDetails {
  /// Of each allocation in turn. An id may be used again once it is freed.
  std::vector<std::string> ids;
  /// Of each allocation in turn, as an index into `tag_names`.
  std::vector<uint32_t> tags;
  /// The first is empty, and stands for no tag.
  std::vector<std::string> tag_names;
  /// Of each event, never decreasing; empty if the file has no times. An added free has the last.
  std::vector<uint64_t> times_ns;
  /// The file's number for each stream; none for `Trace::no_stream`.
  std::vector<std::optional<uint64_t>> stream_numbers;
  /// For each stream, the thread that has it to itself, or nothing.
  std::vector<std::string> stream_threads;
  /// The events after this many are the added frees.
  size_t events_in_file = 0;
  std::vector<TraceRefusal> refusals;
  /// Of each allocation in turn, as an index into `stacks`.
  std::vector<uint32_t> allocation_stacks;
  /// The first is the empty stack. These two cover all the devices.
  std::vector<Stack> stacks{1};
  std::vector<Frame> frames;
};

struct TraceRequest {
  /// Whose rows to read, as `Trace::device` names it. If empty, the one that allocated most bytes.
  std::string device;
  /// Filled, if given.
  TraceDetails* details = nullptr;
};

/// Reads the bytes of a trace or an RMM log, as docs/file-formats.md describes it. Throws
/// InputError.
Trace parse_trace(std::string bytes, const TraceRequest& request = {});

/// The same from a path.
Trace read_trace(const std::string& path, const TraceRequest& request = {});

/// Whether the bytes are meant as one of those, though perhaps a faulty one.
bool is_trace(const std::string& bytes);

}  // namespace millpond::formats
