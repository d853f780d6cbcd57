#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>

#include "trace/stack_table.h"

namespace millpond::trace {

inline constexpr size_t kMostFrames = 512;

/// Reads native stacks. A frame is only a file and an offset in it, which the report looks up, so
/// the program never pays for reading debug information. Thread-safe.
class NativeFrames {
 public:
  /// As `detail::FrameReader`.
  size_t read(std::span<FrameId, kMostFrames> frames);

 private:
  SpinLock lock_{LockRank::kLastSpinLock};
  std::unordered_map<uintptr_t, FrameId> known_ MILLPOND_GUARDED_BY(lock_);
  /// The loader's count when `known_` was last emptied. Another library may take freed addresses.
  uint64_t unloads_ MILLPOND_GUARDED_BY(lock_) = 0;
};

}  // namespace millpond::trace
