#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "copy/ring.h"
#include "core/lazy.h"

namespace millpond::copy {

/// The few rings that the devices of one back end share, so that several threads can copy at once.
/// Each is pinned at its first use. Thread-safe, and never destroyed.
class StagingArea {
 public:
  /// With no size, MILLPOND_STAGING gives it at the first lease.
  constexpr explicit StagingArea(std::optional<size_t> size = std::nullopt) : size_(size) {}

  /// A ring in which the copy would wait for no stream but its own, or null if there is none. It
  /// never waits for one. `upload_bytes` is 0 for a download.
  Result<Ring::Lease> lease(Channel channel, size_t upload_bytes) noexcept;

  /// Gives back the memory of the rings that no thread holds. Blocks until the device is done with
  /// them.
  Error trim() noexcept;

 private:
  static constexpr size_t kMostRings = 4;

  struct Rings {
    size_t count = 0;
    std::array<size_t, kMostRings> sizes{};
    std::array<Ring, kMostRings> each;
  };

  [[nodiscard]] Result<std::unique_ptr<Rings>> plan_rings() const;

  std::optional<size_t> size_;
  Lazy<Rings> rings_;
  std::atomic<int> copies_until_try_{0};
};

}  // namespace millpond::copy
