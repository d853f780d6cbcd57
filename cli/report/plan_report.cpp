#include <millpond/plan.h>

#include <algorithm>
#include <utility>

#include "cli/command_error.h"
#include "cli/plan/take_plan.h"
#include "cli/report/covered_bytes.h"
#include "cli/report/report.h"
#include "formats/csv_text.h"
#include "formats/problem.h"
#include "formats/problem_columns.h"

namespace millpond::cli {
namespace {

// The problem's own names are shortened for messages.
std::vector<Block> read_names(std::string bytes) {
  formats::CsvReader csv(std::move(bytes), formats::problem_columns(false));
  std::vector<Block> blocks;
  while (csv.next_row()) {
    Block& block = blocks.emplace_back();
    block.name = formats::unguarded(csv.field(formats::kId));
    block.line = csv.line();
    check_block_count(blocks.size(), "buffers");
  }
  return blocks;
}

Plan take_valid_plan(PlanProblem& problem) {
  Plan plan;
  if (const std::string lack = take_plan(problem, plan); !lack.empty()) {
    throw formats::InputError("this is a problem, not yet a plan: " + lack +
                              "; run `millpond plan PROBLEM -o PLAN` first, and report on PLAN");
  }
  const Error error = check_plan(problem, plan);
  if (error == Error::InvalidState) {
    throw CommandError(ExitStatus::CannotBeDone,
                       std::string("the plan is invalid: ") + last_error_message());
  }
  require(error);
  return plan;
}

void add_times(const PlanBuffer& buffer, std::vector<int64_t>& times) {
  times.insert(times.end(), {buffer.lower, buffer.upper});
  for (const PlanGap& gap : buffer.gaps) {
    times.insert(times.end(), {gap.lower, gap.upper});
  }
}

void place(PlanBuffer& buffer, const std::vector<int64_t>& times, Block& block) {
  const auto step = [&](int64_t time) {
    return static_cast<size_t>(std::lower_bound(times.begin(), times.end(), time) - times.begin());
  };
  block.begin = step(buffer.lower);
  block.end = step(buffer.upper);
  block.size = buffer.size;
  std::erase_if(buffer.gaps, [](const PlanGap& gap) { return gap.lower == gap.upper; });
  if (buffer.gaps.empty()) {
    return;
  }
  std::sort(buffer.gaps.begin(), buffer.gaps.end(),
            [](const PlanGap& a, const PlanGap& b) { return a.lower < b.lower; });
  std::vector<Area>& parts = block.parts.emplace();
  size_t from = block.begin;
  for (const PlanGap& gap : buffer.gaps) {
    parts.push_back({from, step(gap.lower), block.offset, block.size});
    from = step(gap.upper);
    parts.push_back({step(gap.lower), from, block.offset + gap.window_start,
                     gap.window_end - gap.window_start});
  }
  parts.push_back({from, block.end, block.offset, block.size});
  std::erase_if(parts, [](const Area& part) { return part.size == 0 || part.begin == part.end; });
}

void measure(Picture& picture) {
  std::vector<Area> needed;
  for (const Block& block : picture.blocks) {
    if (block.parts) {
      needed.insert(needed.end(), block.parts->begin(), block.parts->end());
    } else {
      needed.push_back(block);
    }
    picture.lower_bound = std::max(picture.lower_bound, block.size);
  }
  picture.live = covered_bytes(needed, std::max<size_t>(picture.times.size(), 1) - 1);
  for (const size_t bytes : picture.live) {
    picture.lower_bound = std::max(picture.lower_bound, bytes);
  }
}

}  // namespace

Report report_plan(std::string bytes) {
  std::vector<Block> blocks = read_names(bytes);
  formats::ProblemFile file = formats::parse_problem(std::move(bytes));
  PlanProblem& problem = file.problem;
  size_t count = blocks.size();
  for (const PlanBuffer& buffer : problem.buffers) {
    count += buffer.gaps.size();
  }
  check_block_count(count, "buffers and gaps");
  if (problem.memories.empty()) {
    problem.memories.emplace_back();
  }
  const Plan plan = take_valid_plan(problem);

  Report report{.warnings = std::move(file.warnings)};
  report.pictures.resize(plan.arenas.size());
  std::vector<size_t> counts(plan.arenas.size());
  std::vector<size_t> index_in_memory;
  for (size_t index = 0; index < blocks.size(); ++index) {
    const uint32_t memory = plan.placements[index].memory;
    add_times(problem.buffers[index], report.pictures[memory].times);
    index_in_memory.push_back(counts[memory]++);
  }
  for (size_t memory = 0; memory < plan.arenas.size(); ++memory) {
    Picture& picture = report.pictures[memory];
    picture.name = problem.memories[memory].name;
    picture.height = plan.arenas[memory].size;
    std::vector<int64_t>& times = picture.times;
    std::sort(times.begin(), times.end());
    times.erase(std::unique(times.begin(), times.end()), times.end());
  }
  for (size_t index = 0; index < blocks.size(); ++index) {
    Picture& picture = report.pictures[plan.placements[index].memory];
    Block& block = picture.blocks.emplace_back(std::move(blocks[index]));
    PlanBuffer& buffer = problem.buffers[index];
    block.offset = plan.placements[index].offset;
    if (buffer.alias) {
      block.parent = index_in_memory[buffer.alias->parent];
    }
    place(buffer, picture.times, block);
  }
  std::for_each(report.pictures.begin(), report.pictures.end(), measure);
  return report;
}

}  // namespace millpond::cli
