#include "report.h"

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

namespace millpond::bench {
namespace {

const char* verdict(const Target& target) {
  if (std::isnan(target.measured)) {
    return "not measured";
  }
  const bool met = target.goal == Goal::AtLeast ? target.measured >= target.bound
                                                : target.measured <= target.bound;
  return met ? "met" : "missed";
}

}  // namespace

void add_outcomes(Report& report, const Grid& grid) {
  report.outcomes.insert(report.outcomes.end(), grid.outcomes().begin(), grid.outcomes().end());
}

void print_conditions(const Report& report) {
  for (const auto& [label, text] : report.conditions) {
    std::cout << "- " << label << ": " << text << '\n';
  }
  std::cout << '\n' << std::flush;
}

void print_targets(const Report& report) {
  std::vector<std::vector<std::string>> rows = {{"", "Target", "Measured", "Result"}};
  for (const Target& target : report.targets) {
    const char* goal = target.goal == Goal::AtLeast ? "at least " : "at most ";
    rows.push_back({target.name, goal + format_number(target.bound, 2),
                    format_number(target.measured, 3), verdict(target)});
  }
  std::cout << "## Targets\n\n";
  print_markdown_table(rows);
}

std::string to_json(const Report& report) {
  using Json = nlohmann::json;
  Json json = {{"cells", Json::array()}, {"targets", Json::array()}};
  for (const auto& [label, text] : report.conditions) {
    json["conditions"][label] = text;
  }
  for (const auto& [cell, figures, failure] : report.outcomes) {
    json["cells"].push_back({{"suite", cell.suite},
                             {"workload", cell.workload},
                             {"contender", cell.contender},
                             {"figures", figures},
                             {"failure", failure.empty() ? Json() : Json(failure)}});
  }
  for (const Target& target : report.targets) {
    json["targets"].push_back(
        {{"name", target.name},
         {target.goal == Goal::AtLeast ? "at_least" : "at_most", target.bound},
         {"measured", target.measured},
         {"result", verdict(target)}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace millpond::bench
