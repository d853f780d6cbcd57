#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "cli/command_error.h"
#include "cli/commands.h"
#include "cli/device_name.h"
#include "cli/input.h"
#include "cli/plan/output_file.h"
#include "cli/plan/watcher.h"

namespace millpond::cli {
namespace {

PlanOptions search_options(const PlanCommandOptions& options) {
  PlanOptions search{.work_budget = options.work_budget,
                     .threads = options.threads.value_or(0),
                     .first_fit = options.source.capacity.has_value()};
  search.time_limit_seconds = options.time_limit_seconds.value_or(search.time_limit_seconds);
  return search;
}

/// What the result rests on, and its reader might not expect.
std::vector<std::string> conditions_of(const formats::ProblemFile& file) {
  std::vector<std::string> conditions;
  if (file.stream_count > 1) {
    conditions.push_back("the trace has " + std::to_string(file.stream_count) +
                         " streams; the plan holds only if they keep to the order of its rows");
  }
  const std::vector<PlanBuffer>& buffers = file.problem.buffers;
  if (const auto pins = std::ranges::count_if(
          buffers, [](const PlanBuffer& each) { return each.offset.has_value(); });
      pins != 0) {
    conditions.push_back("the offsets of " + std::to_string(pins) + " of " +
                         std::to_string(buffers.size()) +
                         " buffers are taken as pins, and the result holds only with them; to let "
                         "them move, name the column \"hint\"");
  }
  return conditions;
}

Output describe_no_fit(Error error, const std::vector<std::string>& warnings) {
  const std::string message = last_error_message();
  const bool proved = error == Error::MemoryAllocationFailed;
  if (!proved && error != Error::NotFound) {
    require(error);
  }
  return {.json = {{"proved_not_to_fit", proved},
                   {"interrupted", was_interrupted()},
                   {"warnings", warnings}},
          .failure = message};
}

std::string verdict(const Plan& plan, size_t total, size_t lower_bound, bool first_fit) {
  if (plan.optimal) {
    return "yes, proved";
  }
  if (was_interrupted()) {
    return "not proved: interrupted, so this is the best plan so far";
  }
  if (first_fit) {
    return "not proved: this is the first plan that fits";
  }
  // Rounded up, so that it stays a bound.
  const double share = static_cast<double>(total - lower_bound) / static_cast<double>(total);
  std::ostringstream text;
  text << "not proved: no plan could save more than " << std::ceil(share * 1e4) / 100 << '%';
  return text.str();
}

Output describe(const PlanProblem& problem, const Plan& plan, bool first_fit, double seconds) {
  std::ostringstream text;
  text << "buffers      " << problem.buffers.size() << '\n';
  auto memories = nlohmann::ordered_json::array();
  size_t total = 0;
  size_t lower_bound = 0;
  for (size_t index = 0; index < plan.arenas.size(); ++index) {
    const PlanArena& arena = plan.arenas[index];
    const std::string& name = problem.memories[index].name;
    total += arena.size;
    lower_bound += arena.lower_bound_bytes;
    memories.push_back({{"name", name},
                        {"device", device_name(arena.device)},
                        {"arena_bytes", arena.size},
                        {"lower_bound_bytes", arena.lower_bound_bytes}});
    text << "arena        " << exact_size(arena.size);
    if (!name.empty()) {
      text << " in " << formats::shown(name) << " on " << device_name(arena.device);
    }
    text << "\nlower bound  " << exact_size(arena.lower_bound_bytes) << '\n';
  }
  text << "optimal      " << verdict(plan, total, lower_bound, first_fit) << '\n';
  text << "search       " << std::fixed << std::setprecision(3) << seconds << " s\n";
  return {text.str(),
          {{"buffers", problem.buffers.size()},
           {"arena_bytes", total},
           {"lower_bound_bytes", lower_bound},
           {"optimal", plan.optimal},
           {"seconds", seconds},
           {"interrupted", was_interrupted()},
           {"memories", memories}}};
}

}  // namespace

Output run_plan(const PlanCommandOptions& options) {
  std::optional<OutputFile> destination;
  if (options.output_path || !options.json) {
    destination.emplace(options.output_path.value_or("-"));
  }
  const bool plan_is_output = destination && destination->is_standard_output();
  if (plan_is_output && options.json) {
    throw CommandError(ExitStatus::BadInput,
                       "the plan and the JSON cannot both go to standard output; give -o a file");
  }
  const formats::ProblemFile file = load_problem(options.source, formats::parse_problem);
  std::vector<std::string> warnings = conditions_of(file);
  print_warnings(options.source.path, warnings);
  warnings.insert(warnings.begin(), file.warnings.begin(), file.warnings.end());

  const PlanOptions search = search_options(options);
  const auto start = std::chrono::steady_clock::now();
  const Result<Plan> plan = plan_and_watch(file.problem, search);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  if (!plan.ok()) {
    require_well_formed(options.source, plan.error());
    return describe_no_fit(plan.error(), warnings);
  }
  if (destination) {
    destination->write(file.table.filled(file.problem, *plan));
  }
  Output output = describe(file.problem, *plan, search.first_fit, took.count());
  output.json["warnings"] = warnings;
  if (plan_is_output) {
    std::cerr << std::exchange(output.text, {});
  }
  return output;
}

}  // namespace millpond::cli
