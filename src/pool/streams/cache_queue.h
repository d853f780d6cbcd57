#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/locks.h"
#include "pool/blocks/block_map.h"

namespace millpond::pool {

/// The stream caches that may hold memory which no miss has looked at, oldest first. A cache is in
/// it at most once. Thread-safe.
class CacheQueue {
 public:
  /// Makes room for a new cache. Throws std::bad_alloc.
  void cover(CacheId id) {
    const Locked guard(lock_);
    links_.resize(size_t{id} + 1);
  }

  [[gnu::noinline]] void push(CacheId id) {
    const Locked guard(lock_);
    if (!std::exchange(links_[id].is_queued, true)) {
      (size_++ == 0 ? first_ : links_[last_].next) = id;
      last_ = id;
    }
  }

  std::optional<CacheId> pop() {
    const Locked guard(lock_);
    if (size_ == 0) {
      return std::nullopt;
    }
    --size_;
    links_[first_].is_queued = false;
    return std::exchange(first_, links_[first_].next);
  }

  [[nodiscard]] size_t size() const {
    const Locked guard(lock_);
    return size_;
  }

 private:
  struct Link {
    CacheId next = 0;
    bool is_queued = false;
  };

  alignas(64) mutable SpinLock lock_{LockRank::kLastSpinLock};
  CacheId first_ MILLPOND_GUARDED_BY(lock_) = 0;
  CacheId last_ MILLPOND_GUARDED_BY(lock_) = 0;
  size_t size_ MILLPOND_GUARDED_BY(lock_) = 0;
  std::vector<Link> links_ MILLPOND_GUARDED_BY(lock_);
};

}  // namespace millpond::pool
