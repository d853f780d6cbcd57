#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "formats/csv_reader.h"
#include "formats/trace.h"

namespace millpond::formats {

/// One allocation or free, from a file of any kind. The views must outlive the builder.
struct TraceRow {
  Action action = Action::Allocate;
  std::string_view id;
  /// On a free, 0 if it is not known.
  size_t size = 0;
  std::optional<uint64_t> stream;
  /// Not empty if the stream's number stands for another stream in each thread.
  std::string_view thread;
  uint64_t time_ns = 0;
  std::string_view tag;
  uint32_t stack = 0;
};

/// Checks the rows of one device, and makes them a trace.
class TraceBuilder {
 public:
  /// `csv` gives each row's line, and must outlive the builder.
  TraceBuilder(const CsvReader& csv, bool keeps_details);

  /// Throws InputError.
  void add(const TraceRow& row);
  void add_refusal(size_t size, uint32_t stack);

  [[nodiscard]] bool has_seen(std::string_view id) const { return last_event_.contains(id); }
  [[nodiscard]] bool is_live(std::string_view id) const;
  [[nodiscard]] size_t refusals() const { return details_.refusals.size(); }
  /// Saturates.
  [[nodiscard]] size_t allocated_bytes() const { return allocated_bytes_; }

  /// Throws InputError if there was no allocation.
  Trace finish(TraceDetails* details, bool has_times) &&;

 private:
  TraceEvent allocate(const TraceRow& row, const uint32_t* earlier);
  TraceEvent free(const TraceRow& row, const uint32_t* earlier);
  void free_the_rest();
  uint32_t take_slot();
  uint16_t index_of_stream(const TraceRow& row);
  void warn_of_refusals();
  void keep_details(const TraceRow& row);

  const CsvReader& csv_;
  bool keeps_details_;
  Trace trace_;
  TraceDetails details_;
  /// Freed ids stay, to tell a double free from an unknown id.
  std::unordered_map<std::string_view, uint32_t> last_event_;
  std::unordered_map<std::string_view, uint32_t> tags_;
  std::map<std::pair<std::optional<uint64_t>, std::string_view>, uint16_t> streams_;
  bool merges_threads_ = false;
  /// The size and line of each refused request, unless the next allocation made it again.
  std::vector<std::pair<size_t, size_t>> unserved_;
  /// How many of those came before the last allocation.
  size_t settled_ = 0;
  std::vector<uint32_t> free_slots_;
  size_t live_bytes_ = 0;
  size_t allocated_bytes_ = 0;
};

}  // namespace millpond::formats
