#pragma once

// Queued work, and what is known about its order. All of it is under the driver's lock.

#include <cstdint>
#include <functional>
#include <vector>

namespace fake_cuda {

/// A queue of operations that run in order: a stream, or one branch of a graph. Never reused.
using Timeline = size_t;

Timeline new_timeline();

/// One operation. Steps count from 1, so the default is before everything.
struct Point {
  Timeline timeline = 0;
  uint64_t step = 0;
};

/// A place in the order of all work, as a stream's tail or an event has.
class Marker {
 public:
  /// Moves this to after `other` as well.
  void join(const Marker& other);
  void join(Point point);

  /// Queues `body` here on `timeline`, and moves past it. In concurrent mode it runs at once.
  Point append(Timeline timeline, std::function<void()> body, uint64_t gate = 0);

  /// Whether work queued here is sure to come after `point`.
  [[nodiscard]] bool follows(Point point) const;

  /// Whether a query or a wait has shown the host that all before this has ended.
  [[nodiscard]] bool known_complete() const;

  /// Whether all before this has run. If so, the host now knows it.
  [[nodiscard]] bool query() const;

  /// Runs all before this, and refuses if a gate stays closed. Drops the lock while it waits.
  void wait() const;

 private:
  // Both are sorted by timeline. The vector clock leaves out what the host knows complete, which
  // keeps it short; the frontier has only the direct predecessors that are still to run.
  std::vector<Point> clock_;
  std::vector<Point> frontier_;
};

/// A new, closed gate; never 0.
uint64_t new_gate();

/// Runs up to `steps` operations, short of a closed gate.
void run_timeline(Timeline timeline, size_t steps);

}  // namespace fake_cuda
