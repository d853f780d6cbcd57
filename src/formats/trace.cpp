#include "formats/trace.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "formats/csv_reader.h"
#include "formats/csv_text.h"
#include "formats/problem_columns.h"
#include "formats/recording.h"
#include "formats/rmm_log.h"
#include "formats/stack_reader.h"
#include "formats/text_file.h"
#include "formats/trace_builder.h"
#include "formats/trace_clock.h"

namespace millpond::formats {
namespace {

constexpr size_t kEnoughForHeader = size_t{1} << 18;

// A header that has actions and no lifetimes is a trace's, whatever else it lacks.
bool has_trace_header(const std::string& bytes, std::string_view id_column) {
  try {
    const CsvReader csv(
        bytes.substr(0, kEnoughForHeader),
        {{problem_columns(false)[kLower].names, false}, {{"action"}}, {{id_column}}});
    return !csv.has(0);
  } catch (const InputError&) {
    return false;
  }
}

bool is_rmm_log(const std::string& bytes) {
  return !has_trace_header(bytes, "id") && has_trace_header(bytes, "pointer");
}

bool is_cut_name(std::string_view device) {
  return std::string_view("cuda:").starts_with(device) || device == "cp" ||
         std::string_view("pinne").starts_with(device);
}

std::vector<CsvColumn> trace_columns(bool with_stacks) {
  std::vector<CsvColumn> columns{
      {{"action"}},        {{"id"}},        {{"size"}}, {{"stream"}}, {{"time_ns"}, false},
      {{"device"}, false}, {{"tag"}, false}};
  if (with_stacks) {
    const std::vector<CsvColumn> more = StackReader::columns();
    columns.insert(columns.end(), more.begin(), more.end());
  }
  return columns;
}

class TraceParser {
 public:
  TraceParser(TraceText file, const TraceRequest& request)
      : csv_(std::move(file.text), trace_columns(file.may_have_stacks)),
        request_(request),
        recorded_(file.recorded),
        cut_short_(file.cut_short),
        has_short_history_(file.has_short_history) {
    if (file.may_have_stacks) {
      stacks_.emplace(csv_, kId, kFirstOfStacks);
    }
  }

  Trace parse() && {
    size_t last_line = 0;
    while (csv_.next_row() && !is_partial_last_row()) {
      add_row();
      last_line = csv_.line();
    }
    if (devices_.empty()) {
      csv_.refuse("the trace has no allocations");
    }
    auto& [device, builder] = request_.device.empty() ? busiest_device() : requested_device();
    Trace trace = std::move(builder).finish(request_.details, clock_.has_times());
    trace.device = device;
    if (stacks_ && request_.details != nullptr) {
      std::move(*stacks_).finish(*request_.details);
    }
    if (cut_short_) {
      trace.warnings.push_back(
          "the recording was cut short, as by a crash; it is read up to line " +
          std::to_string(last_line));
    }
    if (request_.device.empty() && devices_.size() > 1) {
      trace.warnings.push_back("the trace has the devices " + listed_devices() + "; using " +
                               shown(device) +
                               ", which allocated most; choose with --trace-device");
    }
    for (const auto& [name, other] : devices_) {
      if (name != device && other.refusals() != 0) {
        trace.warnings.push_back("requests were refused on " + shown(name) +
                                 ", whose rows are not read");
      }
    }
    if (has_short_history_) {
      trace.warnings.emplace_back(
          "the trace is of a snapshot whose history is too short to hold the program's peak, so "
          "its figures show no saving; record from the program's start, with "
          "torch.cuda.memory._record_memory_history()");
    }
    clock_.add_warning(trace.warnings);
    csv_.add_warnings(trace.warnings);
    return trace;
  }

 private:
  enum Column : uint8_t { kAction, kId, kSize, kStream, kTime, kDevice, kTag, kFirstOfStacks };
  using Devices = std::map<std::string_view, TraceBuilder>;

  // An editor or a spreadsheet gives the partial row a line end, but cannot give it its device.
  bool is_partial_last_row() {
    const std::string_view device = csv_.field(kDevice);
    if (!cut_short_ || !csv_.has(kDevice) || !is_cut_name(device)) {
      return false;
    }
    // A definition has no device, and the last row's is used by nothing.
    if (stacks_ && StackReader::defines(csv_.field(kAction))) {
      return csv_.is_at_end();
    }
    const size_t line = csv_.line();
    if (csv_.next_row()) {
      throw InputError(line, "the row ends before its device does");
    }
    return true;
  }

  void add_row() {
    const std::string_view action = csv_.text(kAction);
    if (stacks_ && StackReader::defines(action)) {
      stacks_->add_row(action);
    } else if (spells(action, "refuse")) {
      builder_for({}).add_refusal(csv_.number(kSize), stack_of_row());
    } else {
      const TraceRow row = read_row(action);
      builder_for(row).add(row);
    }
  }

  [[nodiscard]] uint32_t stack_of_row() const { return stacks_ ? stacks_->stack_of_row() : 0; }

  TraceRow read_row(std::string_view action) {
    const bool frees = spells(action, "free");
    if (!frees && !spells(action, "allocate")) {
      csv_.refuse("unknown action " + shown(action) + "; expected allocate or free");
    }
    TraceRow row{.action = frees ? Action::Free : Action::Allocate,
                 .id = csv_.text(kId),
                 .time_ns = clock_.read_nanoseconds(),
                 .tag = unguarded(csv_.field(kTag)),
                 .stack = stack_of_row()};
    // Many recorders do not know the size at a free, and write nothing or 0.
    if (!frees || !csv_.field(kSize).empty()) {
      row.size = csv_.number(kSize);
    }
    if (!recorded_ || !csv_.field(kStream).empty()) {
      row.stream = csv_.number(kStream);
    }
    return row;
  }

  TraceBuilder& builder_for(const TraceRow& row) {
    const std::string_view device = csv_.field(kDevice);
    if (device.empty() && row.action == Action::Free && csv_.has(kDevice)) {
      for (auto& [name, builder] : devices_) {
        if (builder.is_live(row.id)) {
          return builder;
        }
      }
    }
    const auto found = devices_.try_emplace(device, csv_, request_.details != nullptr).first;
    if (devices_.size() > kMaxTraceDevices) {
      csv_.refuse("more devices than the limit of " + std::to_string(kMaxTraceDevices));
    }
    return found->second;
  }

  Devices::value_type& busiest_device() {
    return *std::max_element(devices_.begin(), devices_.end(), [](const auto& a, const auto& b) {
      return a.second.allocated_bytes() < b.second.allocated_bytes();
    });
  }

  Devices::value_type& requested_device() {
    for (auto& entry : devices_) {
      if (spells(entry.first, request_.device) || spells(entry.first, request_.device + ":0")) {
        return entry;
      }
    }
    throw InputError("the trace has no rows of the device " + shown(request_.device) +
                     (csv_.has(kDevice) ? "; it has " + listed_devices() : "; it names none"));
  }

  [[nodiscard]] std::string listed_devices() const {
    std::string list;
    for (const auto& [name, builder] : devices_) {
      list += (list.empty() ? "" : ", ") + shown(name);
    }
    return list;
  }

  CsvReader csv_;
  const TraceRequest& request_;
  bool recorded_;
  bool cut_short_;
  bool has_short_history_;
  TraceClock clock_{csv_, kTime};
  std::optional<StackReader> stacks_;
  Devices devices_;
};

}  // namespace

Trace parse_trace(std::string bytes, const TraceRequest& request) {
  TraceText file = open_trace_text(std::move(bytes));
  if (file.recorded || !is_rmm_log(file.text)) {
    return TraceParser(std::move(file), request).parse();
  }
  if (!request.device.empty()) {
    throw InputError("an RMM log names no device, so none can be chosen");
  }
  return parse_rmm_log(std::move(file.text), request.details);
}

Trace read_trace(const std::string& path, const TraceRequest& request) {
  return parse_trace(read_file(path), request);
}

bool is_trace(const std::string& bytes) {
  return has_trace_header(bytes, "id") || has_trace_header(bytes, "pointer") ||
         is_recording(bytes.substr(0, kEnoughForHeader));
}

}  // namespace millpond::formats
