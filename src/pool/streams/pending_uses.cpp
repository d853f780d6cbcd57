#include "pool/streams/pending_uses.h"

#include <algorithm>

#include "core/containers.h"

namespace millpond::pool {

bool FencePoint::has_passed() const {
  const Locked guard(*cache);
  return epoch <= cache->epochs().completed();
}

FencePoint FencePoint::now_on(StreamCache& cache, size_t bytes) {
  const Locked guard(cache);
  return {&cache, cache.stamp(bytes)};
}

void PendingUses::reserve_for(const PendingUses& other) {
  reserve_more(points_, other.points_.size() + 2);
  reserve_more(lifetimes_, other.lifetimes_.size() + 2);
}

void PendingUses::add(FencePoint point) {
  for (FencePoint& known : points_) {
    if (known.cache == point.cache) {
      known.epoch = std::max(known.epoch, point.epoch);
      return;
    }
  }
  points_.push_back(point);
}

void PendingUses::add(const std::shared_ptr<const Lifetime>& lifetime) {
  if (std::find(lifetimes_.begin(), lifetimes_.end(), lifetime) == lifetimes_.end()) {
    lifetimes_.push_back(lifetime);
  }
}

void PendingUses::add(const PendingUses& other) {
  for (const FencePoint point : other.points_) {
    add(point);
  }
  for (const auto& lifetime : other.lifetimes_) {
    add(lifetime);
  }
}

void PendingUses::prune() {
  std::erase_if(points_, [](FencePoint point) { return point.has_passed(); });
  std::erase_if(lifetimes_, [](const auto& each) DEVICE_LOCKED { return each->is_over(); });
}

bool PendingUses::waits_for_graphs(const Lifetime* except) const {
  return std::any_of(lifetimes_.begin(), lifetimes_.end(), [&](const auto& each) DEVICE_LOCKED {
    return each.get() != except && !each->is_over();
  });
}

}  // namespace millpond::pool
