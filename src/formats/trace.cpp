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

class TraceParser {
 public:
  TraceParser(TraceText file, const TraceRequest& request)
      : csv_(std::move(file.text), {{{"action"}},
                                    {{"id"}},
                                    {{"size"}},
                                    {{"stream"}},
                                    {{"time_ns"}, false},
                                    {{"device"}, false},
                                    {{"tag"}, false}}),
        request_(request),
        recorded_(file.recorded),
        cut_short_(file.cut_short) {}

  Trace parse() && {
    size_t last_line = 0;
    while (csv_.next_row() && !is_partial_last_row()) {
      const TraceRow row = read_row();
      builder_for(row).add(row);
      last_line = csv_.line();
    }
    if (devices_.empty()) {
      csv_.refuse("the trace has no allocations");
    }
    auto& [device, builder] = request_.device.empty() ? busiest_device() : requested_device();
    Trace trace = std::move(builder).finish(request_.details, clock_.has_times());
    trace.device = device;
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
    clock_.add_warning(trace.warnings);
    return trace;
  }

 private:
  enum Column : uint8_t { kAction, kId, kSize, kStream, kTime, kDevice, kTag };
  using Devices = std::map<std::string_view, TraceBuilder>;

  // An editor or a spreadsheet gives the partial row a line end, but cannot give it its device.
  bool is_partial_last_row() {
    const std::string_view device = csv_.field(kDevice);
    if (!cut_short_ || !csv_.has(kDevice) || !is_cut_name(device)) {
      return false;
    }
    const size_t line = csv_.line();
    if (csv_.next_row()) {
      throw InputError(line, "the row ends before its device does");
    }
    return true;
  }

  TraceRow read_row() {
    const std::string_view action = csv_.text(kAction);
    const bool frees = spells(action, "free");
    if (!frees && !spells(action, "allocate")) {
      csv_.refuse("unknown action " + shown(action) + "; expected allocate or free");
    }
    TraceRow row{.action = frees ? Action::Free : Action::Allocate,
                 .id = csv_.text(kId),
                 .time_ns = clock_.read_nanoseconds(),
                 .tag = unguarded(csv_.field(kTag))};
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
  TraceClock clock_{csv_, kTime};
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
