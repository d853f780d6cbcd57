#pragma once

#include <span>

#include "pool/streams/stream_cache.h"

namespace millpond::pool {

/// Holds several different caches. Only the holder of the device's mutex waits for one cache while
/// it has another, so no two threads can wait for each other.
class LockedCaches {
 public:
  /// The list is borrowed.
  explicit LockedCaches(std::span<StreamCache* const> caches) DEVICE_LOCKED MILLPOND_UNANALYSED
      : caches_(caches) {
    for (StreamCache* cache : caches_) {
      cache->lock();
    }
  }
  ~LockedCaches() MILLPOND_UNANALYSED {
    for (StreamCache* cache : caches_) {
      cache->unlock();
    }
  }
  LockedCaches(const LockedCaches&) = delete;
  LockedCaches& operator=(const LockedCaches&) = delete;

  [[nodiscard]] std::span<StreamCache* const> all() const { return caches_; }

 private:
  std::span<StreamCache* const> caches_;
};

/// Holds two different caches with no need of that mutex: it waits only while it has neither.
class MILLPOND_SCOPED_LOCK LockedPair {
 public:
  LockedPair(StreamCache& first, StreamCache& second)
      MILLPOND_ACQUIRES(first, second) MILLPOND_UNANALYSED : first_(&first),
                                                             second_(&second) {
    for (first_->lock(); !second_->try_lock(); first_->lock()) {
      first_->unlock();
      std::swap(first_, second_);
    }
  }
  ~LockedPair() MILLPOND_RELEASES() MILLPOND_UNANALYSED {
    second_->unlock();
    first_->unlock();
  }
  LockedPair(const LockedPair&) = delete;
  LockedPair& operator=(const LockedPair&) = delete;

 private:
  StreamCache* first_;
  StreamCache* second_;
};

}  // namespace millpond::pool
