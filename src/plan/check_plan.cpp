// Only the validation of a problem is shared with the planner, so that a mistake in how the planner
// sees gaps or aliases cannot hide itself here.

#include <millpond/plan.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/failure.h"
#include "plan/validate.h"

namespace millpond {
namespace {

using plan::buffer_name;
using plan::memory_name;

constexpr uint32_t kNobody = UINT32_MAX;
constexpr uint32_t kSeveral = UINT32_MAX - 1;
static_assert(3 * kMaxPlanBuffers < kSeveral, "each buffer is one claim, and each gap two more");

/// A buffer needs the bytes `[low, high)` over `[lower, upper)`. Neither range is empty.
struct Claim {
  int64_t lower;
  int64_t upper;
  size_t low;
  size_t high;
  uint32_t buffer;
  /// The buffer's first ancestor. The claims of one family may overlap.
  uint32_t family;
};

/// Which family holds each of a row of cells, as a segment tree.
class Holders {
 public:
  explicit Holders(size_t cells) : leaves_(std::bit_ceil(cells + 1)), nodes_(2 * leaves_) {}

  /// Adds a hold on `[first, last)`, or with a `change` of -1 ends it. False if another family has
  /// one of those cells, after which the tree is of no use.
  bool hold(size_t first, size_t last, uint32_t family, int change) {
    bool alone = true;
    const auto cover = [&](size_t node) {
      alone &= nodes_[node].family == kNobody || nodes_[node].family == family;
      nodes_[node].holds += change;
      nodes_[node].family = nodes_[node].holds > 0 ? family : family_below(node);
    };
    const auto refresh = [&](size_t node) {
      if (nodes_[node].holds > 0) {
        alone &= nodes_[node].family == family;
      } else {
        nodes_[node].family = family_below(node);
      }
    };
    first += leaves_;
    last += leaves_;
    for (size_t left = first, right = last; left < right; left /= 2, right /= 2) {
      if (left % 2 != 0) {
        cover(left++);
      }
      if (right % 2 != 0) {
        cover(--right);
      }
    }
    size_t node = first / 2;
    for (size_t right = (last - 1) / 2; node != right; node /= 2, right /= 2) {
      refresh(node);
      refresh(right);
    }
    refresh(node);
    // Above a node whose family stays as it was, nothing changes and no stranger has a hold.
    for (node /= 2; node > 0; node /= 2) {
      const uint32_t before = nodes_[node].family;
      refresh(node);
      if (nodes_[node].family == before) {
        break;
      }
    }
    return alone;
  }

 private:
  struct Node {
    /// Of all its cells at once.
    int32_t holds = 0;
    /// Of those holds, and of all below it.
    uint32_t family = kNobody;
  };

  [[nodiscard]] uint32_t family_below(size_t node) const {
    if (node >= leaves_) {
      return kNobody;
    }
    const auto [least, most] = std::minmax(nodes_[2 * node].family, nodes_[2 * node + 1].family);
    return most == kNobody || most == least ? least : kSeveral;
  }

  size_t leaves_;
  std::vector<Node> nodes_;
};

std::vector<uint32_t> find_families(const PlanProblem& problem) {
  std::vector<uint32_t> families(problem.buffers.size(), kNobody);
  for (size_t first = 0; first < families.size(); ++first) {
    size_t top = first;
    while (families[top] == kNobody && problem.buffers[top].alias) {
      top = problem.buffers[top].alias->parent;
    }
    if (families[top] == kNobody) {
      families[top] = static_cast<uint32_t>(top);
    }
    for (size_t at = first; at != top; at = problem.buffers[at].alias->parent) {
      families[at] = families[top];
    }
  }
  return families;
}

void add_claims(const PlanBuffer& buffer, const Claim& whole, std::vector<Claim>& claims) {
  std::vector<PlanGap> spans = buffer.gaps;
  std::erase_if(spans, [](const PlanGap& gap) { return gap.lower == gap.upper; });
  std::sort(spans.begin(), spans.end(),
            [](const PlanGap& a, const PlanGap& b) { return a.lower > b.lower; });
  const auto keep = [&](const Claim& claim) {
    if (claim.lower < claim.upper && claim.low < claim.high) {
      claims.push_back(claim);
    }
  };
  Claim rest = whole;
  for (const PlanGap& gap : spans) {
    keep({gap.upper, rest.upper, whole.low, whole.high, whole.buffer, whole.family});
    keep({gap.lower, gap.upper, whole.low + gap.window_start, whole.low + gap.window_end,
          whole.buffer, whole.family});
    rest.upper = gap.lower;
  }
  keep(rest);
}

// `claim` is known to overlap one of another family when it starts.
Error report_overlap(const PlanProblem& problem, size_t memory, const std::vector<Claim>& claims,
                     const Claim& claim) {
  const Claim& other = *std::find_if(claims.begin(), claims.end(), [&](const Claim& each) {
    return each.family != claim.family && each.lower <= claim.lower && claim.lower < each.upper &&
           each.low < claim.high && claim.low < each.high;
  });
  return fail(Error::InvalidState, "%s overlaps %s at time %s, in bytes [%zu, %zu) of %s",
              buffer_name(problem, claim.buffer).c_str(),
              buffer_name(problem, other.buffer).c_str(), std::to_string(claim.lower).c_str(),
              std::max(claim.low, other.low), std::min(claim.high, other.high),
              memory_name(problem, memory).c_str());
}

// The first cell from `from` on that is not below `byte`. It is seldom far, so the steps start
// small.
uint32_t find_cell(const std::vector<size_t>& cells, size_t from, size_t byte) {
  size_t step = 1;
  for (; from + step < cells.size() && cells[from + step] < byte; step *= 2) {
    from += step;
  }
  const size_t* const last = cells.data() + std::min(from + step, cells.size());
  return static_cast<uint32_t>(std::lower_bound(cells.data() + from, last, byte) - cells.data());
}

Error check_overlaps(const PlanProblem& problem, size_t memory, std::vector<Claim> claims) {
  std::sort(claims.begin(), claims.end(),
            [](const Claim& a, const Claim& b) { return a.low < b.low; });
  // Two ranges overlap only if one has the other's first byte, so those bytes are cells enough.
  std::vector<size_t> cells(claims.size());
  std::transform(claims.begin(), claims.end(), cells.begin(), [](const Claim& c) { return c.low; });
  cells.erase(std::unique(cells.begin(), cells.end()), cells.end());

  struct Event {
    int64_t time;
    uint32_t first_cell;
    uint32_t last_cell;
    uint32_t family;
    uint32_t claim;
  };
  std::vector<Event> starts;
  starts.reserve(claims.size());
  for (uint32_t cell = 0; const Claim& claim : claims) {
    cell += uint32_t{cells[cell] != claim.low};
    starts.push_back({claim.lower, cell, find_cell(cells, cell, claim.high), claim.family,
                      static_cast<uint32_t>(starts.size())});
  }
  std::vector<Event> ends = starts;
  for (Event& end : ends) {
    end.time = claims[end.claim].upper;
  }
  const auto earlier = [](const Event& a, const Event& b) { return a.time < b.time; };
  std::sort(starts.begin(), starts.end(), earlier);
  std::sort(ends.begin(), ends.end(), earlier);

  Holders holders(cells.size());
  auto end = ends.begin();
  for (const Event& start : starts) {
    for (; end->time <= start.time; ++end) {  // This claim's own end is later, and stops it.
      holders.hold(end->first_cell, end->last_cell, end->family, -1);
    }
    if (!holders.hold(start.first_cell, start.last_cell, start.family, 1)) {
      return report_overlap(problem, memory, claims, claims[start.claim]);
    }
  }
  return Error::Ok;
}

// What is wrong with a placement apart from overlaps, or nothing.
std::string fault_in(const PlanProblem& problem, const Plan& plan, size_t index) {
  using std::to_string;
  const PlanBuffer& buffer = problem.buffers[index];
  const auto [memory, offset, size] = plan.placements[index];
  if (memory >= plan.arenas.size()) {
    return "it is in " + memory_name(problem, memory) + ", which the problem does not have";
  }
  if (buffer.memory && *buffer.memory != memory) {
    return "it is in " + memory_name(problem, memory) + ", but must be in " +
           memory_name(problem, *buffer.memory);
  }
  if (size != buffer.size) {
    return "its placement has " + to_string(size) + " bytes, not " + to_string(buffer.size);
  }
  if (offset % buffer.alignment != 0) {
    return "its offset " + to_string(offset) + " is not a multiple of its alignment " +
           to_string(buffer.alignment);
  }
  if (buffer.offset && *buffer.offset != offset) {
    return "it is at " + to_string(offset) + ", but is fixed at " + to_string(*buffer.offset);
  }
  if (const size_t room = plan.arenas[memory].size; offset > room || size > room - offset) {
    return "its " + to_string(size) + " bytes at " + to_string(offset) + " run past the " +
           to_string(room) + " bytes of " + memory_name(problem, memory);
  }
  if (buffer.alias) {
    const PlanPlacement& parent = plan.placements[buffer.alias->parent];
    if (parent.memory != memory || offset < parent.offset ||
        offset - parent.offset != buffer.alias->offset) {
      return "as an alias, it must be " + to_string(buffer.alias->offset) + " bytes into " +
             buffer_name(problem, buffer.alias->parent);
    }
  }
  return {};
}

Error check_counts(const PlanProblem& problem, const Plan& plan) {
  if (plan.placements.size() != problem.buffers.size()) {
    return fail(Error::InvalidState, "the plan has %zu placements for %zu buffers",
                plan.placements.size(), problem.buffers.size());
  }
  if (const size_t count = std::max<size_t>(problem.memories.size(), 1);
      plan.arenas.size() != count) {
    return fail(Error::InvalidState, "the plan has %zu arenas for %zu memories", plan.arenas.size(),
                count);
  }
  return Error::Ok;
}

Error check_capacities(const PlanProblem& problem, const Plan& plan) {
  for (size_t memory = 0; memory < problem.memories.size(); ++memory) {
    const size_t size = plan.arenas[memory].size;
    if (const size_t capacity = problem.memories[memory].capacity.value_or(size); size > capacity) {
      return fail(Error::InvalidState,
                  "the arena of %s has %zu bytes, which is %zu over its capacity of %zu",
                  memory_name(problem, memory).c_str(), size, size - capacity, capacity);
    }
  }
  return Error::Ok;
}

Error check(const PlanProblem& problem, const Plan& plan) {
  MILLPOND_TRY(plan::validate(problem));
  MILLPOND_TRY(check_counts(problem, plan));
  const std::vector<uint32_t> families = find_families(problem);
  std::vector<std::vector<Claim>> claims(plan.arenas.size());
  claims.back().reserve(problem.buffers.size());
  for (uint32_t index = 0; index < problem.buffers.size(); ++index) {
    if (const std::string fault = fault_in(problem, plan, index); !fault.empty()) {
      return fail(Error::InvalidState, "%s: %s", buffer_name(problem, index).c_str(),
                  fault.c_str());
    }
    const PlanBuffer& buffer = problem.buffers[index];
    const auto [memory, offset, size] = plan.placements[index];
    add_claims(buffer, {buffer.lower, buffer.upper, offset, offset + size, index, families[index]},
               claims[memory]);
  }
  for (size_t memory = 0; memory < claims.size(); ++memory) {
    MILLPOND_TRY(check_overlaps(problem, memory, std::move(claims[memory])));
  }
  return check_capacities(problem, plan);
}

}  // namespace

Error check_plan(const PlanProblem& problem, const Plan& plan) noexcept {
  return catch_host_exhaustion([&] { return check(problem, plan); });
}

}  // namespace millpond
