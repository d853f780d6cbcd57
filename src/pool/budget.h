#pragma once

#include <millpond/detail/usage_calls.h>
#include <millpond/pool.h>

#include <algorithm>
#include <memory>

#include "pool/device_lock.h"
#include "pool/options.h"

namespace millpond::pool {

/// A count of bytes, with its peak.
class ByteCounter {
 public:
  void add(size_t bytes) { peak_ = std::max(peak_, bytes_ += bytes); }
  void remove(size_t bytes) { bytes_ -= bytes; }
  void reset_peak() { peak_ = bytes_; }

  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] size_t peak() const { return peak_; }

 private:
  size_t bytes_ = 0;
  size_t peak_ = 0;
};

/// A device's limit, and the memory that all its heaps hold against it.
class Budget {
 public:
  /// Keeps room for memory that is being got with the mutex free. What has not been committed when
  /// the claim ends is dropped.
  class Claim {
   public:
    Claim(Budget& budget, size_t bytes) DEVICE_LOCKED : budget_(budget), bytes_(bytes) {
      budget_.claimed_ += bytes;
    }
    ~Claim() DEVICE_LOCKED { budget_.claimed_ -= bytes_; }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    void commit(size_t bytes) DEVICE_LOCKED {
      bytes_ -= bytes;
      budget_.claimed_ -= bytes;
      budget_.reserved_.add(bytes);
      budget_.count_in(bytes);
    }

   private:
    Budget& budget_;
    size_t bytes_;
  };

  /// Throws std::bad_alloc.
  explicit Budget(const Options& options)
      : limit_(options.limit), throttled_(options.throttled), host_(new Budget) {}

  /// That of the device's pages in host memory.
  [[nodiscard]] Budget& host() const { return *host_; }

  void give_back(size_t bytes) DEVICE_LOCKED {
    reserved_.remove(bytes);
    count_out(bytes);
  }

  // Segments that arenas have from other allocators. They are not reserved bytes, and count against
  // the limit only if that was set so.
  [[nodiscard]] bool admits_foreign(size_t bytes) const DEVICE_LOCKED {
    return !limits_foreign_ || bytes <= room();
  }
  void add_foreign(size_t bytes) DEVICE_LOCKED {
    foreign_ += bytes;
    count_in(bytes);
  }
  void remove_foreign(size_t bytes) DEVICE_LOCKED {
    foreign_ -= bytes;
    count_out(bytes);
  }
  [[nodiscard]] millpond::detail::Reserved with_foreign() const DEVICE_LOCKED { return all_; }

  [[nodiscard]] size_t reserved() const DEVICE_LOCKED { return reserved_.bytes(); }
  [[nodiscard]] size_t peak() const DEVICE_LOCKED { return reserved_.peak(); }
  void reset_peak() DEVICE_LOCKED {
    reserved_.reset_peak();
    all_.bytes.peak = all_.bytes.current;
    all_.pieces.peak = all_.pieces.current;
  }

  /// Reserved or claimed.
  [[nodiscard]] size_t taken() const DEVICE_LOCKED { return reserved() + claimed_; }
  [[nodiscard]] size_t room() const DEVICE_LOCKED {
    return excess(limit_, taken() + (limits_foreign_ ? foreign_ : 0));
  }
  [[nodiscard]] size_t limit() const DEVICE_LOCKED { return limit_; }
  /// At least `taken`.
  void set_limit(size_t limit, bool covers_foreign) DEVICE_LOCKED {
    limit_ = limit;
    limits_foreign_ = covers_foreign;
  }

  [[nodiscard]] Throttled throttled() const DEVICE_LOCKED { return throttled_; }
  void set_throttled(Throttled throttled) DEVICE_LOCKED { throttled_ = throttled; }

 private:
  Budget() = default;

  static void raise(millpond::detail::Counter& counter, size_t amount) {
    counter.peak = std::max(counter.peak, counter.current += amount);
    counter.added += amount;
  }
  void count_in(size_t bytes) DEVICE_LOCKED {
    raise(all_.bytes, bytes);
    raise(all_.pieces, bytes != 0 ? 1 : 0);
  }
  void count_out(size_t bytes) DEVICE_LOCKED {
    all_.bytes.current -= bytes;
    all_.pieces.current -= bytes != 0 ? 1 : 0;
  }

  size_t limit_ DEVICE_GUARDED = kNoLimit;
  bool limits_foreign_ DEVICE_GUARDED = false;
  size_t foreign_ DEVICE_GUARDED = 0;
  millpond::detail::Reserved all_ DEVICE_GUARDED;
  Throttled throttled_ DEVICE_GUARDED = Throttled::kNone;
  size_t claimed_ DEVICE_GUARDED = 0;
  ByteCounter reserved_ DEVICE_GUARDED;
  const std::unique_ptr<Budget> host_;
};

}  // namespace millpond::pool
