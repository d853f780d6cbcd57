#pragma once

// The first and last lines that the recorder puts round a trace.

#include <string>

namespace millpond::formats {

struct TraceText {
  /// Decoded, and without the partial row of a recording that was cut short.
  std::string text;
  bool recorded = false;
  bool cut_short = false;
  /// The converter of snapshots has said so, in a comment above the header.
  bool has_short_history = false;
  /// In version 1, a column of a name such as `stack` is the user's own.
  bool may_have_stacks = false;
};

/// Decodes the bytes of any trace. Throws InputError, also for a version that is not known.
TraceText open_trace_text(std::string bytes);

/// Whether a file that starts with these bytes is a recording, of any version.
bool is_recording(std::string start);

}  // namespace millpond::formats
