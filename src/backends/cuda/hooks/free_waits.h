#pragma once

// Programs rely on a blocking free as a barrier.

#include "backends/cuda/hooks/gpus.h"

namespace millpond::cuda::hooks {

/// Some context is not covered by the devices' events.
void note_created_context() noexcept;

/// Frees a block that is not stream-ordered, after waiting as the driver would: for its device and
/// that one's peers, or for every device if it is pinned. A failure frees nothing.
CUresult wait_and_free(Place place, Address start) noexcept;

/// The blocking free of a stream-ordered block, for which the driver does not wait.
CUresult free_without_waiting(Place place, const Block& block) noexcept;

}  // namespace millpond::cuda::hooks
