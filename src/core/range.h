#pragma once

#include <cstddef>
#include <cstdint>

#include "core/sizes.h"

namespace millpond {

using Address = uintptr_t;

/// Pages start and end on granules.
inline constexpr size_t kGranule = 2 * kMiB;
inline constexpr size_t kMinAlignment = 256;

struct Range {
  Address start = 0;
  Address end = 0;

  [[nodiscard]] size_t size() const { return excess(end, start); }
  [[nodiscard]] bool empty() const { return end <= start; }
  [[nodiscard]] bool contains(Range other) const {
    return start <= other.start && other.end <= end;
  }
  [[nodiscard]] Range overlap(Range other) const {
    return {start > other.start ? start : other.start, end < other.end ? end : other.end};
  }
};

template <typename Ranges>
size_t total_size(const Ranges& ranges) {
  size_t bytes = 0;
  for (const Range range : ranges) {
    bytes += range.size();
  }
  return bytes;
}

inline void* to_pointer(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline Address to_address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace millpond
