// A trace does not mark its program's steps, and live bytes swing within each. So a stretch of the
// run is cut into parts, and only the floor of each part counts: the least that was live in it.

#include "cli/report/growth.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>

namespace millpond::cli {
namespace {

constexpr size_t kParts = 8;
constexpr size_t kQuarters = 4;
/// A stretch is at least one in so many of the run's ticks.
constexpr size_t kShortestShare = 5;

/// The steps before `end`, with the clock that measures them. That ticks at frees, so that setting
/// up, which only allocates, takes no time.
struct Run {
  std::vector<size_t> ticks;
  size_t end = 0;
  /// If the program went on after `end`: blocks count only if they have shrunk by this step.
  std::optional<size_t> shrunk_by;

  [[nodiscard]] size_t tick_at(size_t step) const {
    return static_cast<size_t>(std::ranges::lower_bound(ticks, step) - ticks.begin());
  }
};

struct Level {
  size_t bytes = 0;
  size_t blocks = 0;
};

/// What some blocks hold over time.
class Holdings {
 public:
  /// The blocks are in order of their allocation, and must outlive this.
  explicit Holdings(std::span<const Block* const> blocks) : blocks_(blocks) {
    std::vector<std::pair<size_t, const Block*>> changes;
    for (const Block* block : blocks) {
      changes.insert(changes.end(), {{block->begin, block}, {block->end, block}});
    }
    std::ranges::sort(changes);
    for (const auto& [step, block] : changes) {
      const Level last = levels_.back();
      steps_.push_back(step);
      levels_.push_back(step == block->begin ? Level{last.bytes + block->size, last.blocks + 1}
                                             : Level{last.bytes - block->size, last.blocks - 1});
    }
  }

  /// What was gained, if they keep growing until the end of the run.
  [[nodiscard]] std::optional<Growth> growth_in(const Run& run) const {
    if (run.shrunk_by && level_before(*run.shrunk_by).bytes > level_before(run.end).bytes / 2) {
      return std::nullopt;
    }
    const size_t ticks = run.ticks.size();
    const size_t first = run.tick_at(blocks_.front()->begin);
    for (const size_t start : {first, ticks / 2, ticks - ticks / 4}) {
      if (start >= first && ticks - start >= std::max(ticks / kShortestShare, kQuarters) &&
          grows_from(start, run, start == first)) {
        const size_t begin = start == first ? blocks_.front()->begin : run.ticks[start];
        const size_t before = level_before(begin).bytes;
        const auto lows = floors<kQuarters>(start, run, &Level::bytes);
        const Level after = level_before(run.end);
        return Growth{.end = run.end,
                      .gained_bytes = after.bytes - std::min(before, after.bytes),
                      .sure_bytes = lows.back() - lows.front(),
                      .live_bytes = after.bytes,
                      .blocks = after.blocks};
      }
    }
    return std::nullopt;
  }

 private:
  /// The level before the step `begin`, and then all until that before `end`.
  [[nodiscard]] std::span<const Level> at(size_t begin, size_t end) const {
    const auto level = [&](size_t step) {
      return levels_.begin() + (std::ranges::lower_bound(steps_, step) - steps_.begin());
    };
    return {level(begin), level(end) + 1};
  }

  [[nodiscard]] Level level_before(size_t step) const { return at(step, step).front(); }

  template <size_t kCount>
  [[nodiscard]] std::array<size_t, kCount> floors(size_t start, const Run& run,
                                                  size_t Level::*field) const {
    const auto mark = [&](size_t part) {
      return part < kCount ? run.ticks[start + (run.ticks.size() - start) * part / kCount]
                           : run.end;
    };
    std::array<size_t, kCount> lows{};
    for (size_t part = 0; part < kCount; ++part) {
      lows[part] = std::ranges::min(at(mark(part), mark(part + 1)), {}, field).*field;
    }
    return lows;
  }

  [[nodiscard]] bool grows_from(size_t start, const Run& run, bool is_whole_life) const {
    const auto rises = [](const auto& lows) {
      return std::ranges::adjacent_find(lows, std::greater_equal()) == lows.end();
    };
    const auto lows = floors<kQuarters>(start, run, &Level::bytes);
    if (!rises(lows) || lows[3] - lows[2] < (lows[2] - lows[1]) / 4) {
      return false;
    }
    // What only climbs back to an earlier height is in a cycle.
    if (!is_whole_life &&
        lows[3] <= std::ranges::max(at(0, run.ticks[start]), {}, &Level::bytes).bytes) {
      return false;
    }
    if (const auto counts = floors<kQuarters>(start, run, &Level::blocks); rises(counts)) {
      // A cache that has filled still takes in new blocks, but holds no more of them.
      const size_t usual_rise = (counts[3] - counts[0]) / 3;
      const auto is_freed = [&](const Block* block) { return block->end < run.end; };
      if (std::ranges::any_of(blocks_, is_freed) && usual_rise >= 3 &&
          3 * (level_before(run.end).blocks - counts[3]) <= usual_rise) {
        return false;
      }
      const std::vector<size_t> kept = births(start, run, run.end);
      if (kept.size() >= kQuarters && 3 * (kept.front() - start) < run.ticks.size() - start) {
        return go_on_to_the_end(kept, run);
      }
    }
    // One block that is replaced by a larger one may be chance, so that needs more evidence.
    return rises(floors<kParts>(start, run, &Level::bytes)) &&
           go_on_to_the_end(births(start, run, 0), run);
  }

  /// The distinct ticks from `start` on that allocate a block which is not freed before `until`.
  [[nodiscard]] std::vector<size_t> births(size_t start, const Run& run, size_t until) const {
    std::vector<size_t> ticks;
    for (const Block* block : blocks_) {
      if (block->begin < run.end && block->end >= until && run.tick_at(block->begin) >= start) {
        ticks.push_back(run.tick_at(block->begin));
      }
    }
    ticks.erase(std::unique(ticks.begin(), ticks.end()), ticks.end());
    return ticks;
  }

  static bool go_on_to_the_end(const std::vector<size_t>& births, const Run& run) {
    size_t longest_pause = (run.ticks.size() - births.front()) / 32;
    for (size_t index = 1; index < births.size(); ++index) {
      longest_pause = std::max(longest_pause, births[index] - births[index - 1]);
    }
    return run.ticks.size() - births.back() <= 2 * longest_pause;
  }

  std::span<const Block* const> blocks_;
  std::vector<size_t> steps_;
  /// The first is from before any of `steps_`.
  std::vector<Level> levels_{1};
};

// A program frees even what it has leaked as it ends, or as it recovers from a refusal.
std::vector<Run> find_runs(const Report& report) {
  const Picture& pool = report.pictures.front();
  std::vector<size_t> frees;
  for (const Block& block : pool.blocks) {
    if (block.end < pool.live.size()) {
      frees.push_back(block.end);
    }
  }
  std::ranges::sort(frees);

  const auto until = [&](size_t end) {
    return Run{{frees.begin(), std::ranges::lower_bound(frees, end)}, end};
  };
  std::vector<Run> runs{until(pool.blocks.back().begin + 1)};
  const auto peak = static_cast<size_t>(std::ranges::max_element(pool.live) - pool.live.begin());
  if (peak >= pool.blocks[pool.blocks.size() * 9 / 10].begin) {
    runs.emplace_back(until(peak + 1)).shrunk_by = pool.blocks.back().begin + 1;
  }
  if (!report.refusals.empty()) {
    runs.push_back(until(report.refusals.back().step));
    runs.push_back(until(report.refusals.front().step));
  }

  // A program that has stopped freeing for most of its requests is timed by those instead.
  Run unfreed{.end = report.refusals.empty() ? pool.live.size() : report.refusals.front().step};
  const size_t freed = Run{frees}.tick_at(unfreed.end);
  for (size_t step = freed == 0 ? 0 : frees[freed - 1] + 1; step < unfreed.end; ++step) {
    unfreed.ticks.push_back(step);
  }
  if (unfreed.ticks.size() > pool.blocks.size() / 2) {
    runs.push_back(std::move(unfreed));
  }
  return runs;
}

std::optional<Growth> growth_of(std::span<const Block* const> blocks, std::span<const Run> runs) {
  if (blocks.size() < kQuarters) {
    return std::nullopt;
  }
  const Holdings holdings(blocks);
  for (const Run& run : runs) {
    if (const std::optional<Growth> growth = holdings.growth_in(run)) {
      return growth;
    }
  }
  return std::nullopt;
}

using Groups = std::map<uint32_t, std::vector<const Block*>>;

// A helper's line has the blocks of all its callers, whose swings can hide one that grows.
std::optional<Growth> growth_of_line(std::span<const Block* const> blocks,
                                     std::span<const Run> runs) {
  Groups by_stack;
  for (const Block* block : blocks) {
    by_stack[block->stack].push_back(block);
  }
  std::optional<Growth> sum;
  size_t most = 0;
  for (const auto& [stack, some] : by_stack) {
    if (const std::optional<Growth> growth = growth_of(some, runs)) {
      sum = sum.value_or(Growth{});
      sum->gained_bytes += growth->gained_bytes;
      sum->live_bytes += growth->live_bytes;
      sum->blocks += growth->blocks;
      if (growth->gained_bytes >= most) {
        most = growth->gained_bytes;
        sum->stack = stack;
        sum->end = growth->end;
      }
    }
  }
  // Where those stacks explain the line's growth, their figures leave out its other blocks.
  std::optional<Growth> whole = by_stack.size() > 1 ? growth_of(blocks, runs) : std::nullopt;
  if (!whole || (sum && sum->gained_bytes >= whole->sure_bytes)) {
    return sum;
  }
  const auto is_left = [&](const Block* block) {
    return block->begin < whole->end && block->end >= whole->end;
  };
  whole->stack = sum ? sum->stack : (*std::find_if(blocks.rbegin(), blocks.rend(), is_left))->stack;
  return whole;
}

}  // namespace

std::vector<Growth> find_growth(const Report& report) {
  Groups by_line;
  for (const Block& block : report.pictures.front().blocks) {
    if (block.stack != 0) {
      by_line[report.sources.stacks[block.stack].blamed].push_back(&block);
    }
  }
  const std::vector<Run> runs = by_line.empty() ? std::vector<Run>() : find_runs(report);
  std::vector<Growth> found;
  for (const auto& [line, blocks] : by_line) {
    if (const std::optional<Growth> growth = growth_of_line(blocks, runs)) {
      found.push_back(*growth);
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Growth::gained_bytes);
  return found;
}

}  // namespace millpond::cli
