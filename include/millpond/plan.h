#pragma once

// The planner: lifetimes in, offsets out. It runs on the host and knows nothing of CUDA, so its
// calls touch no stream and are legal during capture. They borrow their arguments, and are
// thread-safe.

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/result.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace millpond {

/// The most buffers, and the most gaps, that a problem may have.
inline constexpr size_t kMaxPlanBuffers = 10'000'000;
/// The most that a problem's sizes, alignments and highest fixed offset may add up to.
inline constexpr size_t kMaxPlanBytes = size_t{1} << 62;

/// A time `[lower, upper)` inside a lifetime when only the bytes `[window_start, window_end)` of
/// the buffer are needed: by default, none. A buffer's gaps do not overlap.
struct PlanGap {
  int64_t lower = 0;
  int64_t upper = 0;
  size_t window_start = 0;
  size_t window_end = 0;
};

/// Puts a buffer at `offset` inside the buffer with index `parent`. It may outlive its parent, and
/// then keeps only its own bytes. Buffers with a common ancestor may overlap.
struct PlanAlias {
  size_t parent = 0;
  size_t offset = 0;
};

struct PlanBuffer {
  /// Live over `[lower, upper)`. If the two are equal it conflicts with nothing.
  int64_t lower = 0;
  int64_t upper = 0;
  size_t size = 0;
  /// Of the offset; any number from 1.
  size_t alignment = 1;
  /// For messages, which otherwise give the index.
  std::string name;
  /// Fixes the offset. Where there are several memories, the buffer must also name its own.
  std::optional<size_t> offset;
  /// An offset to try first, such as that of an earlier plan.
  std::optional<size_t> hint;
  std::vector<PlanGap> gaps;
  /// An index into `PlanProblem::memories`; if empty, the planner chooses.
  std::optional<uint32_t> memory;
  /// Buffers of higher weight get the earlier memories first.
  double weight = 0;
  std::optional<PlanAlias> alias;
};

struct PlanMemory {
  Device device;
  std::optional<size_t> capacity;
  /// For messages, which otherwise give the index.
  std::string name;
};

struct PlanProblem {
  std::vector<PlanBuffer> buffers;
  /// Fastest first. None means one memory on the CPU, of any size.
  std::vector<PlanMemory> memories;
};

struct PlanProgress {
  uint32_t memory = 0;
  /// The best so far for that memory; 0 until there is a plan.
  size_t arena_bytes = 0;
  size_t lower_bound_bytes = 0;
  double seconds = 0;
};

struct PlanOptions {
  /// A first plan is made however short this is.
  double time_limit_seconds = 10;
  /// Ends the search by work instead of time, so that the result is the same on every run and
  /// machine, whatever the threads, for one version of Millpond. A unit is about a millisecond.
  std::optional<uint64_t> work_budget;
  /// 0 is all the cores that the process may use.
  unsigned threads = 0;
  /// Stops at the first plan within each memory's capacity, rather than look for the smallest.
  bool first_fit = false;
  /// Called about ten times a second on the calling thread. Returning false ends the search with
  /// the best plan so far. It must not throw.
  std::function<bool(const PlanProgress&)> progress;
};

/// What one memory needs.
struct PlanArena {
  Device device;
  size_t size = 0;
  /// The largest power of two that divides any of its buffers' alignments.
  size_t alignment = 1;
  /// No arena for these buffers is smaller.
  size_t lower_bound_bytes = 0;
};

struct PlanPlacement {
  uint32_t memory = 0;
  size_t offset = 0;
  size_t size = 0;

  friend bool operator==(const PlanPlacement&, const PlanPlacement&) = default;
};

struct Plan {
  /// One for each memory.
  std::vector<PlanArena> arenas;
  /// One for each buffer.
  std::vector<PlanPlacement> placements;
  /// Each arena is proved to be the smallest that holds the buffers which were put in it.
  bool optimal = false;
};

/// Blocks until the plan is proved optimal or the search is ended, and returns the best one found.
/// The search may also end within 0.1% of the bound, if a tenth of its limit has brought no gain.
/// `Error::InvalidArgument` for a malformed problem. `Error::MemoryAllocationFailed` if it is
/// proved not to fit, `Error::NotFound` if no fit was found in time, and `Error::Internal` if the
/// host runs out of memory.
MILLPOND_API Result<Plan> plan_memory(const PlanProblem& problem,
                                      const PlanOptions& options = {}) noexcept;

/// Checks any planner's plan: overlaps, alignments, fixed offsets, aliases, memories, arena sizes
/// and capacities. `Error::InvalidState` names the first fault; `Error::InvalidArgument` is for a
/// malformed problem. It shares no placement code with `plan_memory`.
MILLPOND_API Error check_plan(const PlanProblem& problem, const Plan& plan) noexcept;

}  // namespace millpond
