#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "pool/units.h"

namespace millpond::pool {

/// Blocks up to this size come from slabs.
inline constexpr size_t kMaxSlot = 64 * kKiB;
inline constexpr unsigned kSizeClasses = 48;
inline constexpr size_t kMaxSlotsPerSlab = 64;

/// Steps of 256 bytes, then eight classes to each doubling. `size` is from 1 to kMaxSlot.
constexpr unsigned size_class_of(size_t size) {
  const size_t steps = (size - 1) / kMinAlignment;
  const auto shift = static_cast<unsigned>(60 - std::countl_zero(steps | 8));
  return shift * 8 + static_cast<unsigned>(steps >> shift);
}

constexpr size_t slot_size_of(unsigned size_class) {
  const unsigned shift = std::max(size_class / 8, 1U) - 1;
  return (size_t{size_class - shift * 8 + 1} << shift) * kMinAlignment;
}

constexpr size_t slab_size_of(unsigned size_class) {
  const size_t slot = slot_size_of(size_class);
  return round_up(slot * std::clamp(256 * kKiB / slot, size_t{8}, kMaxSlotsPerSlab), kCell);
}

static_assert(size_class_of(1) == 0 && size_class_of(kMaxSlot) == kSizeClasses - 1);
static_assert(slot_size_of(0) == kMinAlignment && slot_size_of(kSizeClasses - 1) == kMaxSlot);

}  // namespace millpond::pool
