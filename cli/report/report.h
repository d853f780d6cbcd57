#pragma once

// What a page draws. page/data.js describes the same for the browser.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/report/sources.h"

namespace millpond::cli {

/// The most allocations, or buffers and gaps together, that a page holds.
inline constexpr size_t kMaxReportBlocks = 1'000'000;

/// The bytes `[offset, offset + size)` over the steps `[begin, end)`.
struct Area {
  size_t begin = 0;
  size_t end = 0;
  size_t offset = 0;
  size_t size = 0;
};

/// An allocation of a trace, or a buffer of a plan.
struct Block : Area {
  std::string name;
  size_t line = 0;
  /// Indexes into `Report::streams` and `Report::tags`.
  size_t stream = 0;
  size_t tag = 0;
  /// An index into `Sources::stacks`, as are those below.
  uint32_t stack = 0;
  /// For an alias, the index of the block that it lies in.
  std::optional<size_t> parent;
  /// For a buffer with gaps, what it needs of its area.
  std::optional<std::vector<Area>> parts;
};

/// The pool of a trace, or one memory of a plan. A step is an event, or the span between two
/// neighbouring times of the plan.
struct Picture {
  std::string name;
  std::vector<Block> blocks;
  /// Where the highest block ends.
  size_t height = 0;
  /// For each step.
  std::vector<size_t> live;
  /// When each step starts, and then when the last one ends. Empty if the trace has no times.
  std::vector<int64_t> times;

  // Of a trace only.
  std::vector<size_t> reserved;
  /// Blocks from this offset on were in views.
  size_t views_offset = 0;

  // Of a plan only.
  size_t lower_bound = 0;
};

/// A request that the traced program was refused, once or several times in a row.
struct Refusal {
  /// It came just before this one.
  size_t step = 0;
  size_t size = 0;
  uint32_t stack = 0;
  /// The next allocation is the same request.
  bool was_served = false;
};

/// A source line whose live bytes kept growing until the step `end`.
struct Growth {
  size_t end = 0;
  /// The one of that line that shows it best.
  uint32_t stack = 0;
  size_t gained_bytes = 0;
  /// The part of that which cannot be the temporaries of the last step.
  size_t sure_bytes = 0;
  /// These two are at the end.
  size_t live_bytes = 0;
  size_t blocks = 0;
};

struct Report {
  bool is_trace = false;
  std::string title;
  std::vector<std::string> warnings;
  std::vector<std::string> streams;
  std::vector<std::string> tags;
  std::vector<Picture> pictures;
  Sources sources;
  std::vector<Refusal> refusals;
  std::vector<Growth> growth;
};

// Each takes the bytes of a file, and throws formats::InputError or CommandError.

/// Replays the rows of `device` (see formats::TraceRequest). The CPU's pool must not have started.
Report report_trace(std::string bytes, const std::string& device);

/// Refuses a plan that is not valid.
Report report_plan(std::string bytes);

/// Throws formats::InputError if `count` is past `kMaxReportBlocks`.
void check_block_count(size_t count, const char* what);

std::string write_page(const Report& report);

}  // namespace millpond::cli
