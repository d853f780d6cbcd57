#include "pool/hold.h"

#include <algorithm>
#include <mutex>

#include "core/containers.h"

namespace millpond::pool {

void Hold::reserve_for(const Hold& other) {
  reserve_more(points_, other.points_.size() + 2);
  reserve_more(arenas_, other.arenas_.size() + 2);
}

void Hold::add(FencePoint point) {
  for (FencePoint& known : points_) {
    if (known.lane == point.lane) {
      known.epoch = std::max(known.epoch, point.epoch);
      return;
    }
  }
  points_.push_back(point);
}

void Hold::add(const std::shared_ptr<Arena>& arena) {
  if (std::find(arenas_.begin(), arenas_.end(), arena) == arenas_.end()) {
    arenas_.push_back(arena);
  }
}

void Hold::add(const Hold& other) {
  for (const FencePoint point : other.points_) {
    add(point);
  }
  for (const auto& arena : other.arenas_) {
    add(arena);
  }
}

void Hold::prune() {
  std::erase_if(points_, [](FencePoint point) {
    const std::lock_guard guard(point.lane->lock);
    return point.epoch <= point.lane->timeline.completed();
  });
  std::erase_if(arenas_, [](const auto& arena) { return arena->released; });
}

bool Hold::waits_for_graphs(const Arena* except) const {
  return std::any_of(arenas_.begin(), arenas_.end(),
                     [&](const auto& arena) { return !arena->released && arena.get() != except; });
}

}  // namespace millpond::pool
