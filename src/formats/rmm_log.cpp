#include "formats/rmm_log.h"

#include <algorithm>
#include <utility>

#include "formats/text_file.h"
#include "formats/trace_builder.h"
#include "formats/trace_clock.h"
#include "formats/whole_number.h"

namespace millpond::formats {
namespace {

bool is_null(std::string_view address) {
  const WholeNumber number = parse_whole_number(address);
  return spells(address, "(nil)") || (number.fault == nullptr && number.value == 0);
}

class RmmLogParser {
 public:
  RmmLogParser(std::string text, TraceDetails* details)
      : ends_with_line_(text.ends_with('\n')),
        csv_(std::move(text), {{{"action"}},
                               {{"pointer"}},
                               {{"size"}},
                               {{"stream"}},
                               {{"time"}, false},
                               {{"thread"}, false}}),
        details_(details),
        builder_(csv_, details != nullptr) {}

  Trace parse() && {
    bool cut_short = false;
    while (csv_.next_row()) {
      cut_short = is_partial_row();
      if (!cut_short) {
        read_row();
      }
    }
    Trace trace = std::move(builder_).finish(details_, clock_.has_times());
    if (cut_short) {
      trace.warnings.emplace_back("the log was cut short, and its partial last row is left out");
    }
    if (lacks_threads_) {
      trace.warnings.emplace_back(
          "stream 0x2 is each thread's own, but rows name no thread, so it is taken as one stream");
    }
    if (early_blocks_ != 0) {
      trace.warnings.push_back("frees of blocks from before the log began are left out: " +
                               std::to_string(early_blocks_) + ", of " +
                               std::to_string(early_bytes_) + " bytes in all");
    }
    clock_.add_warning(trace.warnings);
    return trace;
  }

 private:
  enum Column : uint8_t { kAction, kPointer, kSize, kStream, kTime, kThread };

  /// `cudaStreamPerThread`.
  static constexpr uint64_t kPerThread = 2;

  // RMM buffers its log, so a crash cuts it anywhere. The stream is its last column.
  [[nodiscard]] bool is_partial_row() const {
    const std::string_view stream = csv_.field(kStream);
    return !ends_with_line_ && (stream.empty() || stream == "0x") && csv_.is_at_end();
  }

  void read_row() {
    const std::string_view action = csv_.text(kAction);
    const uint64_t time_ns = clock_.read_time_of_day();
    if (spells(action, "allocate failure")) {
      builder_.add_refusal(parse_whole_number(csv_.field(kSize)).value, 0);
      return;
    }
    const bool frees = spells(action, "free");
    if (!frees && !spells(action, "allocate")) {
      csv_.refuse("unknown action " + shown(action) +
                  "; expected allocate, free or allocate failure");
    }
    TraceRow row{.action = frees ? Action::Free : Action::Allocate,
                 .id = csv_.text(kPointer),
                 .size = csv_.number(kSize),
                 .stream = is_null(csv_.text(kStream)) ? 0 : csv_.number(kStream),
                 .time_ns = time_ns};
    if (row.stream == kPerThread) {
      row.thread = csv_.field(kThread);
      lacks_threads_ |= row.thread.empty();
    }
    if (is_null(row.id)) {
      return;  // Every request for no bytes gets this one pointer.
    }
    if (frees && !builder_.has_seen(row.id)) {
      ++early_blocks_;
      early_bytes_ += std::min(row.size, SIZE_MAX - early_bytes_);
      return;
    }
    builder_.add(row);
  }

  bool ends_with_line_;
  CsvReader csv_;
  TraceDetails* details_;
  TraceBuilder builder_;
  TraceClock clock_{csv_, kTime};
  bool lacks_threads_ = false;
  size_t early_blocks_ = 0;
  size_t early_bytes_ = 0;
};

}  // namespace

Trace parse_rmm_log(std::string text, TraceDetails* details) {
  return RmmLogParser(std::move(text), details).parse();
}

}  // namespace millpond::formats
