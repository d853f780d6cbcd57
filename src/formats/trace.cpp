#include "formats/trace.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "formats/csv_reader.h"
#include "formats/text_file.h"

namespace millpond::formats {
namespace {

static_assert(kMaxFileBytes < UINT32_MAX, "lines and slots are 32 bits");
static_assert(kMaxTraceStreams <= UINT16_MAX && sizeof(TraceEvent) == 16);

enum Column : uint8_t { kAction, kId, kSize, kStream };

class TraceParser {
 public:
  TraceParser(std::string bytes, TraceDetails* details)
      : csv_(std::move(bytes), {{{"action"}}, {{"id"}}, {{"size"}}, {{"stream"}}}),
        details_(details) {}

  Trace parse() && {
    while (csv_.next_row()) {
      const std::string_view action = csv_.text(kAction);
      if (spells(action, "allocate")) {
        read_allocation();
      } else if (spells(action, "free")) {
        read_free();
      } else {
        csv_.refuse("unknown action " + shown(action) + "; expected allocate or free");
      }
    }
    if (trace_.allocations == 0) {
      csv_.refuse("the trace has no allocations");
    }
    if (details_ != nullptr) {
      details_->events_in_file = trace_.events.size();
      details_->tag_names = {""};
      details_->tags.resize(trace_.allocations);
      details_->stream_numbers.resize(streams_.size());
      for (const auto& [number, stream] : streams_) {
        details_->stream_numbers[stream] = number;
      }
    }
    free_the_rest();
    trace_.stream_count = streams_.size();
    return std::move(trace_);
  }

 private:
  void read_allocation() {
    const std::string_view id = csv_.text(kId);
    const size_t size = csv_.number(kSize);
    const auto [last, is_new] = last_event_.try_emplace(id);
    if (!is_new && trace_.events[last->second].action == Action::Allocate) {
      csv_.refuse("id " + shown(id) + " is allocated while still live from line " +
                  std::to_string(trace_.lines[last->second]));
    }
    if (__builtin_add_overflow(live_bytes_, size, &live_bytes_)) {
      csv_.refuse("the total size of the live blocks overflows 64 bits");
    }
    trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
    ++trace_.allocations;
    if (details_ != nullptr) {
      details_->ids.emplace_back(id);
    }
    last->second = add({size, take_slot(), read_stream(), Action::Allocate}, csv_.line());
  }

  void read_free() {
    const std::string_view id = csv_.text(kId);
    const auto last = last_event_.find(id);
    if (last == last_event_.end()) {
      csv_.refuse("free of unknown id " + shown(id));
    }
    const TraceEvent earlier = trace_.events[last->second];
    const uint32_t earlier_line = trace_.lines[last->second];
    if (earlier.action == Action::Free) {
      csv_.refuse("double free of id " + shown(id) + ", already freed on line " +
                  std::to_string(earlier_line));
    }
    // Many recorders do not know the size at a free, and write nothing or 0.
    const size_t size = csv_.field(kSize).empty() ? 0 : csv_.number(kSize);
    if (size != 0 && size != earlier.size) {
      csv_.refuse("id " + shown(id) + " is freed with size " + std::to_string(size) +
                  " but was allocated with " + std::to_string(earlier.size) + " on line " +
                  std::to_string(earlier_line));
    }
    live_bytes_ -= earlier.size;
    free_slots_.push_back(earlier.slot);
    last->second = add({earlier.size, earlier.slot, read_stream(), Action::Free}, csv_.line());
  }

  void free_the_rest() {
    std::vector<uint32_t> live;
    for (const auto& [id, index] : last_event_) {
      if (trace_.events[index].action == Action::Allocate) {
        live.push_back(index);
      }
    }
    std::sort(live.begin(), live.end());  // The order must not depend on how ids hash.
    for (const uint32_t index : live) {
      TraceEvent event = trace_.events[index];
      event.action = Action::Free;
      add(event, trace_.lines[index]);
    }
  }

  uint32_t take_slot() {
    if (free_slots_.empty()) {
      return static_cast<uint32_t>(trace_.slot_count++);
    }
    const uint32_t slot = free_slots_.back();
    free_slots_.pop_back();
    return slot;
  }

  uint16_t read_stream() {
    const auto next = static_cast<uint16_t>(streams_.size());
    const uint16_t stream = streams_.try_emplace(csv_.number(kStream), next).first->second;
    if (streams_.size() > kMaxTraceStreams) {
      csv_.refuse("more streams than the limit of " + std::to_string(kMaxTraceStreams));
    }
    return stream;
  }

  uint32_t add(TraceEvent event, size_t line) {
    trace_.events.push_back(event);
    trace_.lines.push_back(static_cast<uint32_t>(line));
    return static_cast<uint32_t>(trace_.events.size() - 1);
  }

  CsvReader csv_;
  TraceDetails* details_;
  Trace trace_;
  /// Freed ids stay, to tell a double free from an unknown id.
  std::unordered_map<std::string_view, uint32_t> last_event_;
  std::map<uint64_t, uint16_t> streams_;
  std::vector<uint32_t> free_slots_;
  size_t live_bytes_ = 0;
};

}  // namespace

Trace parse_trace(std::string bytes, const TraceRequest& request) {
  return TraceParser(std::move(bytes), request.details).parse();
}

Trace read_trace(const std::string& path, const TraceRequest& request) {
  return parse_trace(read_file(path), request);
}

}  // namespace millpond::formats
