#pragma once

#include <memory>
#include <vector>

#include "pool/lane.h"

namespace millpond::pool {

/// The memory of one capture, or of several that share it. The pool's mutex guards it.
struct Arena {
  struct Capture {
    uint64_t id;
    std::shared_ptr<CaptureWatch> watch;
  };
  /// The blocks freed on one stream of the latest capture.
  struct Branch {
    uintptr_t key;
    CapturePosition position;
    Lane* lane;
  };

  std::vector<Capture> captures;
  std::vector<Branch> branches;
  /// Freed before the latest capture began, and so usable on any of its streams.
  Lane* ready = nullptr;
  /// Freed since, in no order with that capture.
  Lane* parked = nullptr;
  /// A GraphArena still refers to it.
  bool open = false;
  /// It holds bytes that work outside its graphs may be using.
  bool needs_fence = false;
  bool released = false;
};

/// A moment on a lane's stream.
struct FencePoint {
  Lane* lane;
  Epoch epoch;
};

/// What must end before some bytes or addresses may be reused. The pool's mutex guards it.
class Hold {
 public:
  /// Makes room to add all of `other`, and two more points and arenas, without a throw.
  void reserve_for(const Hold& other);

  void add(FencePoint point);
  void add(const std::shared_ptr<Arena>& arena);
  void add(const Hold& other);

  /// Forgets what has ended. Locks lanes, and makes no driver call.
  void prune();

  [[nodiscard]] const std::vector<FencePoint>& points() const { return points_; }
  [[nodiscard]] bool empty() const { return points_.empty() && arenas_.empty(); }
  /// Whether it waits for the graphs of any arena but `except`.
  [[nodiscard]] bool waits_for_graphs(const Arena* except = nullptr) const;

 private:
  std::vector<FencePoint> points_;
  std::vector<std::shared_ptr<Arena>> arenas_;
};

}  // namespace millpond::pool
