#include "formats/trace_builder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/sizes.h"
#include "formats/text_file.h"

namespace millpond::formats {

static_assert(kMaxFileBytes < UINT32_MAX, "lines and slots are 32 bits");
static_assert(kMaxTraceStreams <= UINT16_MAX && sizeof(TraceEvent) == 16);

TraceBuilder::TraceBuilder(const CsvReader& csv, bool keeps_details)
    : csv_(csv), keeps_details_(keeps_details), details_{.tag_names = {""}}, tags_{{"", 0}} {}

void TraceBuilder::add(const TraceRow& row) {
  const auto [last, is_new] = last_event_.try_emplace(row.id);
  const uint32_t* const earlier = is_new ? nullptr : &last->second;
  const TraceEvent event =
      row.action == Action::Allocate ? allocate(row, earlier) : free(row, earlier);
  last->second = static_cast<uint32_t>(trace_.events.size());
  trace_.events.push_back(event);
  trace_.lines.push_back(static_cast<uint32_t>(csv_.line()));
  if (keeps_details_) {
    keep_details(row);
  }
}

void TraceBuilder::add_refusal(size_t size, uint32_t stack) {
  details_.refusals.push_back({size, trace_.events.size(), stack});
  // The adapters try a request again after they have let go of what they can.
  if (unserved_.size() == settled_ || unserved_.back().first != size) {
    unserved_.emplace_back(size, csv_.line());
  }
}

void TraceBuilder::warn_of_refusals() {
  if (unserved_.empty()) {
    return;
  }
  const auto [size, line] = std::ranges::max(unserved_, {}, &std::pair<size_t, size_t>::first);
  const size_t others = unserved_.size() - 1;
  trace_.warnings.push_back(
      "the program was refused " + exact_size(size) + " on line " + std::to_string(line) +
      (others != 0 ? ", and " + std::to_string(others) + " more that were no larger" : "") +
      "; the figures leave that out, so they do not show that the program would fit");
}

bool TraceBuilder::is_live(std::string_view id) const {
  const auto last = last_event_.find(id);
  return last != last_event_.end() && trace_.events[last->second].action == Action::Allocate;
}

Trace TraceBuilder::finish(TraceDetails* details, bool has_times) && {
  if (trace_.allocations == 0) {
    csv_.refuse(refusals() == 0
                    ? "the trace has no allocations"
                    : "the trace has no allocations; its first request, for " +
                          std::to_string(details_.refusals.front().size) + " bytes, was refused");
  }
  details_.events_in_file = trace_.events.size();
  free_the_rest();
  warn_of_refusals();
  if (merges_threads_) {
    trace_.warnings.emplace_back("the threads are too many, so some share one per-thread stream");
  }
  trace_.stream_count = streams_.size();
  if (const auto none = streams_.find({}); none != streams_.end()) {
    trace_.no_stream = none->second;
  }
  if (details != nullptr) {
    const uint64_t last_time = details_.times_ns.back();
    details_.times_ns.resize(has_times ? trace_.events.size() : 0, last_time);
    *details = std::move(details_);
  }
  return std::move(trace_);
}

TraceEvent TraceBuilder::allocate(const TraceRow& row, const uint32_t* earlier) {
  if (earlier != nullptr && trace_.events[*earlier].action == Action::Allocate) {
    csv_.refuse("id " + shown(row.id) + " is allocated while still live from line " +
                std::to_string(trace_.lines[*earlier]));
  }
  if (__builtin_add_overflow(live_bytes_, row.size, &live_bytes_)) {
    csv_.refuse("the total size of the live blocks overflows 64 bits");
  }
  allocated_bytes_ += std::min(row.size, SIZE_MAX - allocated_bytes_);
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
  ++trace_.allocations;
  if (unserved_.size() > settled_ && unserved_.back().first == row.size) {
    unserved_.pop_back();
  }
  settled_ = unserved_.size();
  return {row.size, take_slot(), index_of_stream(row), Action::Allocate};
}

TraceEvent TraceBuilder::free(const TraceRow& row, const uint32_t* earlier) {
  if (earlier == nullptr) {
    csv_.refuse("free of unknown id " + shown(row.id));
  }
  const TraceEvent block = trace_.events[*earlier];
  const uint32_t line = trace_.lines[*earlier];
  if (block.action == Action::Free) {
    csv_.refuse("double free of id " + shown(row.id) + ", already freed on line " +
                std::to_string(line));
  }
  if (row.size != 0 && row.size != block.size) {
    csv_.refuse("id " + shown(row.id) + " is freed with size " + std::to_string(row.size) +
                " but was allocated with " + std::to_string(block.size) + " on line " +
                std::to_string(line));
  }
  live_bytes_ -= block.size;
  free_slots_.push_back(block.slot);
  return {block.size, block.slot, index_of_stream(row), Action::Free};
}

void TraceBuilder::free_the_rest() {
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
    trace_.events.push_back(event);
    trace_.lines.push_back(trace_.lines[index]);
  }
}

uint32_t TraceBuilder::take_slot() {
  if (free_slots_.empty()) {
    return static_cast<uint32_t>(trace_.slot_count++);
  }
  const uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

uint16_t TraceBuilder::index_of_stream(const TraceRow& row) {
  std::pair key(row.stream, row.thread);
  if (!row.thread.empty() && streams_.size() >= kMaxTraceStreams / 2 && !streams_.contains(key)) {
    key.second = {};
    merges_threads_ = true;
  }
  const auto [stream, is_new] = streams_.try_emplace(key, static_cast<uint16_t>(streams_.size()));
  if (is_new) {
    if (streams_.size() > kMaxTraceStreams) {
      csv_.refuse("more streams than the limit of " + std::to_string(kMaxTraceStreams));
    }
    details_.stream_numbers.push_back(row.stream);
    details_.stream_threads.emplace_back(key.second);
  }
  return stream->second;
}

void TraceBuilder::keep_details(const TraceRow& row) {
  details_.times_ns.push_back(row.time_ns);
  if (row.action == Action::Allocate) {
    const auto [tag, is_new] = tags_.try_emplace(row.tag, static_cast<uint32_t>(tags_.size()));
    if (is_new) {
      details_.tag_names.emplace_back(row.tag);
    }
    details_.ids.emplace_back(row.id);
    details_.tags.push_back(tag->second);
    details_.allocation_stacks.push_back(row.stack);
  }
}

}  // namespace millpond::formats
