#pragma once

#include <millpond/detail/stack_calls.h>

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/locks.h"
#include "formats/frame.h"
#include "trace/event.h"

namespace millpond::trace {

using millpond::detail::FrameId;

/// Numbers each distinct frame and stack once, so that an event needs only a number. Nothing is
/// ever removed, and references stay good. Thread-safe; calls may throw std::bad_alloc.
class StackTable {
 public:
  /// The one of the process, which is never destroyed.
  static StackTable& instance();

  FrameId add_frame(formats::Frame frame);
  /// Innermost first, and at least one.
  StackId add_stack(std::span<const FrameId> frames);

  const formats::Frame& frame(FrameId id);
  const std::vector<FrameId>& stack(StackId id);

 private:
  StackTable();

  SpinLock lock_{LockRank::kLastSpinLock};
  std::deque<formats::Frame> frames_ MILLPOND_GUARDED_BY(lock_);
  std::unordered_map<std::string, FrameId> frame_ids_ MILLPOND_GUARDED_BY(lock_);
  std::deque<std::vector<FrameId>> stacks_ MILLPOND_GUARDED_BY(lock_);
  /// The keys are the bytes of `stacks_`.
  std::unordered_map<std::string_view, StackId> stack_ids_ MILLPOND_GUARDED_BY(lock_);
};

}  // namespace millpond::trace
