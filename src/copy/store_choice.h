#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "copy/bulk_copy.h"
#include "core/sizes.h"

namespace millpond::copy {

/// Chooses how one upload writes to its ring. Thread-safe.
///
/// A ring that is cold is best written past the cache. For one that goes round many times it
/// depends on the host: ordinary stores are a fifth faster on some, and half as fast on others,
/// where they must first fetch each line back from the device's side. So some large uploads time
/// both.
class StoreChoice {
 public:
  explicit StoreChoice(size_t upload_size) noexcept;

  /// Asked once for each piece, as it begins.
  bool past_cache(size_t offset) noexcept;

 private:
  /// Each way has two stretches of this size: one to fill the ring, and one that is timed.
  static constexpr size_t kStretch = 64 * kMiB;

  std::array<std::atomic<int64_t>, 4> stretch_ends_{};
  bool large_;
  bool timing_ = false;
};

/// Writes past the cache what `fill(at, size, into)` can only write with ordinary stores.
template <typename Fill>
void fill_past_cache(uint8_t* staged, size_t size, Fill fill) {
  alignas(64) std::array<uint8_t, 32 * kKiB> hot;
  for (size_t at = 0; at < size; at += hot.size()) {
    const size_t part = std::min(hot.size(), size - at);
    fill(at, part, hot.data());
    bulk_copy_past_cache(staged + at, hot.data(), part);
  }
}

}  // namespace millpond::copy
