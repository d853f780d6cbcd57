#pragma once

#include <atomic>
#include <cstdint>

#include "pool/blocks/zeroed_array.h"
#include "pool/device_lock.h"

namespace millpond::pool {

class StreamCache;

/// Finds the cache of a stream with no lock. It may be wrong or forget, so the caller checks under
/// the cache's lock.
class CacheHints {
 public:
  [[nodiscard]] StreamCache* guess(uintptr_t key) const {
    const size_t first = index_of(key);
    for (size_t index = first; index < first + kProbes; ++index) {
      if (hints_[index].key.load(std::memory_order_acquire) == key) {
        return hints_[index].cache.load(std::memory_order_acquire);
      }
    }
    return nullptr;
  }

  void remember(uintptr_t key, StreamCache& cache) DEVICE_LOCKED {
    const size_t first = index_of(key);
    Hint* choice = &hints_[first + evictions_++ % kProbes];
    for (size_t index = first + kProbes; index-- > first;) {
      const uintptr_t there = hints_[index].key.load(std::memory_order_relaxed);
      if (there == key || there == 0) {
        choice = &hints_[index];
      }
      if (there == key) {
        break;
      }
    }
    choice->cache.store(&cache, std::memory_order_release);
    choice->key.store(key, std::memory_order_release);
  }

  void forget(uintptr_t key) DEVICE_LOCKED {
    const size_t first = index_of(key);
    for (size_t index = first; index < first + kProbes; ++index) {
      if (hints_[index].key.load(std::memory_order_relaxed) == key) {
        hints_[index].key.store(0, std::memory_order_relaxed);
      }
    }
  }

 private:
  static constexpr unsigned kBits = 14;
  static constexpr size_t kProbes = 4;

  struct Hint {
    std::atomic<uintptr_t> key;
    std::atomic<StreamCache*> cache;
  };

  static size_t index_of(uintptr_t key) { return key * 0x9E3779B97F4A7C15 >> (64 - kBits); }

  ZeroedArray<Hint, (size_t{1} << kBits) + kProbes> hints_;
  size_t evictions_ DEVICE_GUARDED = 0;
};

}  // namespace millpond::pool
