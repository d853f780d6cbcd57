#pragma once

// The ordering oracle. For each physical byte it keeps the last write and the reads since, and
// requires every new access to follow those that it conflicts with.

#include <functional>
#include <vector>

#include "fake_cuda/driver/calls.h"
#include "fake_cuda/driver/timeline.h"

namespace fake_cuda {

/// A kernel, a copy or a host function.
struct Work {
  std::vector<Range> reads;
  std::vector<Range> writes;
  std::function<void()> body;
  /// A copy reaches the memory of any device; a kernel only what its own has been granted.
  bool is_copy = false;
};

/// Checks the work's addresses and its order, and queues it at `tail`.
void submit(const Work& work, int device, Timeline timeline, Marker& tail);

/// Drops the history of physical memory that is gone.
void forget(Extent extent);

}  // namespace fake_cuda
