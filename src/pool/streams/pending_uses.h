#pragma once

#include <memory>
#include <vector>

#include "pool/streams/stream_cache.h"

namespace millpond::pool {

/// A moment on a cache's stream.
struct FencePoint {
  StreamCache* cache = nullptr;
  Epoch epoch = 0;

  /// Locks the cache, and makes no driver call.
  [[nodiscard]] bool has_passed() const;
  /// The point behind the cache's work so far, for `bytes` that will wait for it.
  static FencePoint now_on(StreamCache& cache, size_t bytes);
};

/// The time for which graphs may use some memory, or for which it naps.
class Lifetime {
 public:
  [[nodiscard]] bool has_ended() const DEVICE_LOCKED { return has_ended_; }
  /// It has ended, and so has any work that was still using the memory then.
  [[nodiscard]] bool is_over() const DEVICE_LOCKED {
    return has_ended_ && (last_use_.cache == nullptr || last_use_.has_passed());
  }

 protected:
  void end(FencePoint last_use) DEVICE_LOCKED {
    has_ended_ = true;
    last_use_ = last_use;
  }

 private:
  bool has_ended_ DEVICE_GUARDED = false;
  FencePoint last_use_ DEVICE_GUARDED;
};

/// What must end before some bytes or addresses may be reused. Its owner guards it.
class PendingUses {
 public:
  /// Makes room to add all of `other`, and two more points and lifetimes, without a throw.
  void reserve_for(const PendingUses& other);

  void add(FencePoint point);
  void add(const std::shared_ptr<const Lifetime>& lifetime);
  void add(const PendingUses& other);

  /// Forgets what is over. Locks caches, and makes no driver call.
  void prune() DEVICE_LOCKED;

  [[nodiscard]] const std::vector<FencePoint>& points() const { return points_; }
  [[nodiscard]] bool empty() const { return points_.empty() && lifetimes_.empty(); }
  /// Whether it waits for the graphs of any lifetime but `except`.
  [[nodiscard]] bool waits_for_graphs(const Lifetime* except = nullptr) const DEVICE_LOCKED;

 private:
  std::vector<FencePoint> points_;
  std::vector<std::shared_ptr<const Lifetime>> lifetimes_;
};

}  // namespace millpond::pool
