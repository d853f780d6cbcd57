#include "cli/report/report.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <utility>

#include "cli/command_error.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/plan/output_file.h"
#include "cli/report/findings.h"
#include "formats/trace.h"

namespace millpond::cli {
namespace {

namespace fs = std::filesystem;

/// Two for each block, and as many again for comments and the rows of other devices.
constexpr size_t kMaxLines = 4 * kMaxReportBlocks;

Report read_report(const ReportOptions& options) {
  std::string bytes = read_input(options.path);
  // Counting is far quicker than parsing.
  if (std::cmp_greater(std::count(bytes.begin(), bytes.end(), '\n'), kMaxLines)) {
    throw formats::InputError("more lines than a report's limit of " + std::to_string(kMaxLines) +
                              "; draw the start of the file, as cut by `head`");
  }
  if (formats::is_trace(bytes)) {
    return report_trace(std::move(bytes), options.trace_device);
  }
  if (!options.trace_device.empty()) {
    throw formats::InputError("--trace-device is for a trace, and this is none");
  }
  return report_plan(std::move(bytes));
}

Report load_report(const ReportOptions& options) {
  try {
    return read_report(options);
  } catch (const formats::InputError& error) {
    throw CommandError(ExitStatus::BadInput, input_name(options.path) + ": " + error.what());
  } catch (const CommandError& error) {
    throw CommandError(error.status(), input_name(options.path) + ": " + error.what());
  }
}

Output describe_trace(const Picture& pool) {
  const size_t live = *std::max_element(pool.live.begin(), pool.live.end());
  const size_t reserved = *std::max_element(pool.reserved.begin(), pool.reserved.end());
  return {"allocations    " + std::to_string(pool.blocks.size()) + "\npeak live      " +
              exact_size(live) + "\npeak reserved  " + exact_size(reserved) + '\n',
          {{"kind", "trace"},
           {"allocations", pool.blocks.size()},
           {"peak_live_bytes", live},
           {"peak_reserved_bytes", reserved}}};
}

Output describe_plan(const std::vector<Picture>& memories) {
  size_t buffers = 0;
  size_t arena = 0;
  size_t lower_bound = 0;
  for (const Picture& memory : memories) {
    buffers += memory.blocks.size();
    arena += std::min(memory.height, SIZE_MAX - arena);
    lower_bound += memory.lower_bound;
  }
  return {"buffers        " + std::to_string(buffers) + "\narena          " + exact_size(arena) +
              "\nlower bound    " + exact_size(lower_bound) + '\n',
          {{"kind", "plan"},
           {"buffers", buffers},
           {"arena_bytes", arena},
           {"lower_bound_bytes", lower_bound}}};
}

}  // namespace

void check_block_count(size_t count, const char* what) {
  if (count > kMaxReportBlocks) {
    throw formats::InputError(std::string("more ") + what + " than a report's limit of " +
                              std::to_string(kMaxReportBlocks) +
                              "; draw the start of the file, as cut by `head`");
  }
}

Output run_report(const ReportOptions& options) {
  const std::string& page = options.output_path;
  const std::string input = options.path == "-" ? "/dev/stdin" : options.path;
  if (std::error_code error; fs::is_regular_file(input, error) &&
                             fs::equivalent(input, page == "-" ? "/dev/stdout" : page, error)) {
    throw CommandError(ExitStatus::BadInput, "the page would overwrite the input, " +
                                                 input_name(options.path) +
                                                 "; give -o another file");
  }
  OutputFile destination(page);
  if (destination.is_standard_output() && options.json) {
    throw CommandError(ExitStatus::BadInput,
                       "the page and the JSON cannot both go to standard output; give -o a file");
  }

  Report report = load_report(options);
  report.title = fs::path(input_name(options.path)).filename();
  print_warnings(options.path, report.warnings);
  destination.write(write_page(report));

  Output output =
      report.is_trace ? describe_trace(report.pictures.front()) : describe_plan(report.pictures);
  add_findings(report, output);
  output.json["page"] = page;
  output.json["warnings"] = report.warnings;
  if (destination.is_standard_output()) {
    std::cerr << std::exchange(output.text, {});
  } else {
    output.text += "page           " + page + '\n';
  }
  return output;
}

}  // namespace millpond::cli
