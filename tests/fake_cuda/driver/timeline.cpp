#include "fake_cuda/driver/timeline.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <set>

#include "fake_cuda/driver/calls.h"

namespace fake_cuda {
namespace {

struct Operation {
  std::vector<Point> after;
  std::function<void()> body;
  uint64_t gate = 0;
};

/// known <= run <= issued.
struct Progress {
  uint64_t issued = 0;
  uint64_t run = 0;
  uint64_t known = 0;
  std::list<Operation> queue;
};

struct Scheduler {
  std::vector<Progress> timelines{1};
  std::set<Timeline> busy;
  size_t lag = kEndlessLag;
  /// The operations within the lag, oldest first.
  std::deque<Point> recent;
  std::set<uint64_t> closed_gates;
  uint64_t gates_made = 0;
  std::condition_variable_any gate_opened;
  size_t blocked_threads = 0;
  std::chrono::milliseconds patience{5000};
};

Scheduler& scheduler() { return immortal<Scheduler>(); }
Progress& progress(Timeline timeline) { return scheduler().timelines[timeline]; }
bool has_run(Point point) { return point.step <= progress(point.timeline).run; }
bool is_known(Point point) { return point.step <= progress(point.timeline).known; }

/// Keeps the later point of each timeline, unless it is no later than `floor`.
void merge(std::vector<Point>& into, const std::vector<Point>& from, uint64_t Progress::*floor) {
  if (from.empty()) {
    return;
  }
  const Progress* timelines = scheduler().timelines.data();
  std::vector<Point> merged;
  merged.reserve(into.size() + from.size());
  auto ours = into.cbegin();
  auto theirs = from.cbegin();
  while (ours != into.cend() || theirs != from.cend()) {
    const bool take_ours =
        theirs == from.cend() || (ours != into.cend() && ours->timeline < theirs->timeline);
    const Point next = take_ours ? *ours++ : *theirs++;
    if (!merged.empty() && merged.back().timeline == next.timeline) {
      merged.back().step = std::max(merged.back().step, next.step);
    } else if (next.step > timelines[next.timeline].*floor) {
      merged.push_back(next);
    }
  }
  into = std::move(merged);
}

/// False if a closed gate is in the way. Not recursive, as a chain of waits may be very long.
bool run_to(Point goal) {
  std::vector<Point> goals{goal};
  while (!goals.empty()) {
    if (has_run(goals.back())) {
      goals.pop_back();
      continue;
    }
    const Timeline timeline = goals.back().timeline;
    Progress& line = progress(timeline);
    Operation& next = line.queue.front();
    while (!next.after.empty() && has_run(next.after.back())) {
      next.after.pop_back();
    }
    if (!next.after.empty()) {
      goals.push_back(next.after.back());
      continue;
    }
    if (scheduler().closed_gates.contains(next.gate)) {
      return false;
    }
    run_callback(next.body);
    ++line.run;
    line.queue.pop_front();
    if (line.queue.empty()) {
      scheduler().busy.erase(timeline);
    }
  }
  return true;
}

void keep_up_with(Point newest) {
  std::deque<Point>& recent = scheduler().recent;
  if (scheduler().lag != kEndlessLag) {
    for (recent.push_back(newest); recent.size() > scheduler().lag; recent.pop_front()) {
      run_to(recent.front());
    }
  }
}

}  // namespace

Timeline new_timeline() {
  scheduler().timelines.emplace_back();
  return scheduler().timelines.size() - 1;
}

void Marker::join(const Marker& other) {
  merge(clock_, other.clock_, &Progress::known);
  merge(frontier_, other.frontier_, &Progress::run);
}

void Marker::join(Point point) { merge(clock_, {point}, &Progress::known); }

Point Marker::append(Timeline timeline, std::function<void()> body, uint64_t gate) {
  if (config().concurrent) {
    run_callback(body);
    return {};
  }
  const Point point{timeline, ++progress(timeline).issued};
  progress(timeline).queue.push_back({std::move(frontier_), std::move(body), gate});
  scheduler().busy.insert(timeline);
  frontier_ = {point};
  join(point);
  keep_up_with(point);
  return point;
}

bool Marker::follows(Point point) const {
  const auto found = std::partition_point(
      clock_.begin(), clock_.end(), [&](Point ours) { return ours.timeline < point.timeline; });
  return is_known(point) ||
         (found != clock_.end() && found->timeline == point.timeline && found->step >= point.step);
}

bool Marker::known_complete() const { return std::all_of(clock_.begin(), clock_.end(), is_known); }

bool Marker::query() const {
  if (!std::all_of(frontier_.begin(), frontier_.end(), has_run)) {
    return false;
  }
  for (const Point point : clock_) {
    progress(point.timeline).known = std::max(progress(point.timeline).known, point.step);
  }
  return true;
}

void Marker::wait() const {
  // Another thread may move this marker while the lock is dropped.
  const Marker goal = *this;
  const auto finish = [&] {
    return std::all_of(goal.frontier_.begin(), goal.frontier_.end(), run_to) && goal.query();
  };
  ++scheduler().blocked_threads;
  const bool finished =
      scheduler().gate_opened.wait_for(Lock::mutex(), scheduler().patience, finish);
  --scheduler().blocked_threads;
  if (!finished) {
    violation("deadlock: the host waits for work behind a gate that nobody opens");
    throw Refusal{CUDA_ERROR_TIMEOUT};
  }
}

uint64_t new_gate() { return *scheduler().closed_gates.insert(++scheduler().gates_made).first; }

void run_timeline(Timeline timeline, size_t steps) {
  const Progress& line = progress(timeline);
  run_to({timeline, line.run + std::min<uint64_t>(steps, line.queue.size())});
}

void open(Gate gate) {
  const Lock lock;
  scheduler().closed_gates.erase(static_cast<uint64_t>(gate));
  scheduler().gate_opened.notify_all();
}

size_t blocked_threads() {
  const Lock lock;
  return scheduler().blocked_threads;
}

void set_patience(unsigned milliseconds) {
  const Lock lock;
  scheduler().patience = std::chrono::milliseconds(milliseconds);
}

void set_lag(size_t operations) {
  const Lock lock;
  scheduler().lag = operations;
  scheduler().recent.clear();
}

void advance_all() {
  const Lock lock;
  const std::set<Timeline> busy = scheduler().busy;
  for (const Timeline timeline : busy) {
    run_timeline(timeline, SIZE_MAX);
  }
}

}  // namespace fake_cuda
