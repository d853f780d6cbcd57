#include "waiting_room.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

namespace millpond::torch {

// Turns each of the block's other streams into an event behind it.
void WaitingRoom::record_events(Entry& entry) {
  for (auto& streams = entry.block.other_streams; !streams.empty(); streams.pop_back()) {
    const c10::cuda::CUDAGuard device(streams.back().device_index());
    cudaEvent_t event = nullptr;
    C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    entry.events.push_back(event);
    C10_CUDA_CHECK(cudaEventRecord(event, streams.back().stream()));
  }
}

bool WaitingRoom::has_finished(Entry& entry, bool wait) {
  for (; !entry.events.empty(); entry.events.pop_back()) {
    cudaEvent_t event = entry.events.back();
    const cudaError_t status = wait ? cudaEventSynchronize(event) : cudaEventQuery(event);
    if (status == cudaErrorNotReady) {
      (void)cudaGetLastError();
      return false;
    }
    C10_CUDA_CHECK(status);
    C10_CUDA_CHECK_WARN(cudaEventDestroy(event));
  }
  return true;
}

void WaitingRoom::add(Block block) {
  const std::lock_guard guard(mutex_);
  entries_.push_back({std::move(block), {}});
  empty_ = false;
  streams_.unless_capturing([&] { record_events(entries_.back()); });
}

std::vector<Block> WaitingRoom::take_finished(bool wait) {
  const std::lock_guard guard(mutex_);
  bool recorded = false;
  streams_.unless_capturing([&] {
    for (Entry& entry : entries_) {
      record_events(entry);
    }
    recorded = true;
  });
  std::vector<Block> finished;
  if (recorded) {
    // Otherwise a query would break a capture that another thread begins meanwhile.
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    // The oldest is the likeliest to have finished, so a call that finds none costs one query.
    for (; !entries_.empty() && has_finished(entries_.front(), wait); entries_.pop_front()) {
      finished.push_back(std::move(entries_.front().block));
    }
  }
  empty_ = entries_.empty();
  return finished;
}

}  // namespace millpond::torch
