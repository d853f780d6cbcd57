#include "pinned_memory.h"

#include <millpond/detail/pinned_calls.h>

namespace millpond::torch {
namespace {

using Clock = std::chrono::steady_clock;

/// Programs read files straight into pinned tensors, which needs whole pages.
constexpr size_t kHostPage = 4096;
constexpr size_t kLeastCache = size_t{256} << 20;

int64_t microseconds_since(Clock::time_point began) {
  return std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - began).count();
}

}  // namespace

void PinnedMemory::record_fences(PinnedBlock& block, Moment moment) {
  const auto record_where = [&](auto is_wanted) {
    std::erase_if(block.streams, [&](c10::cuda::CUDAStream stream) {
      // An external stream may be gone after the free, and only the whole device can stand for it.
      const bool is_alive = moment == Moment::kFree || lasts_for_ever(stream);
      if (!is_wanted(stream) || (!is_alive && moment != Moment::kEmptying)) {
        return false;
      }
      const Result<detail::Fence> fence =
          is_alive ? detail::fence_stream(stream.device_index(), stream.stream())
                   : detail::fence_device(stream.device_index());
      if (fence.ok()) {
        block.fences.push_back(*fence);
      }
      return fence.ok();
    });
  };
  // Any of PyTorch's streams may join a capture at any moment.
  streams_.unless_capturing([&] { record_where(lasts_for_ever); });
  record_where(std::not_fn(lasts_for_ever));
}

bool PinnedMemory::try_release(PinnedBlock& block) {
  while (!block.fences.empty() && checked(has_passed(block.fences.back()))) {
    block.fences.pop_back();
  }
  if (block.fences.empty()) {
    stats_.blocks.decrease(1);
    stats_.block_bytes.decrease(block.size);
    detail::free_idle_pinned_block(block.data);
  }
  return block.fences.empty();
}

void PinnedMemory::release_finished(Moment moment) {
  const Locked guard(mutex_);
  for (auto block = unfenced_.begin(); block != unfenced_.end();) {
    if (record_fences(*block, moment); block->streams.empty()) {
      fenced_.push_back(std::move(*block));
      block = unfenced_.erase(block);
    } else {
      ++block;
    }
  }
  for (auto block = fenced_.begin(); block != fenced_.end();) {
    if (try_release(*block)) {
      block = fenced_.erase(block);
    } else {
      block = moment == Moment::kEmptying ? std::next(block) : fenced_.end();
    }
  }
}

void PinnedMemory::give_back(size_t nbytes) {
  const Clock::time_point began = Clock::now();
  const size_t before = detail::reserved_pinned().pieces.current;
  check(detail::give_back_pinned(nbytes));
  if (detail::reserved_pinned().pieces.current < before) {
    const Locked guard(mutex_);
    stats_.unpinning.increase(microseconds_since(began));
  }
}

// Segments have the size of their first block, so tensors that keep growing would leave one each.
void PinnedMemory::note_growth(Clock::time_point began) {
  size_t worth_keeping = kLeastCache;
  {
    const Locked guard(mutex_);
    stats_.pinning.increase(microseconds_since(began));
    worth_keeping = std::max(worth_keeping, most_block_bytes_);
  }
  if (const size_t cached = pinned_stats()->cached_bytes; cached > worth_keeping) {
    give_back(cached - worth_keeping);
  }
}

void* PinnedMemory::allocate(size_t nbytes) {
  if (nbytes == 0) {
    return nullptr;
  }
  release_finished(Moment::kLater);
  const Clock::time_point began = Clock::now();
  const size_t segments = detail::reserved_pinned().pieces.added;
  // A thread's current device may be one that the program does not use.
  const int device =
      segments != 0
          ? -1
          : c10::cuda::getDeviceIndexWithPrimaryContext().value_or(c10::cuda::current_device());
  const Result<void*> data =
      detail::allocate_pinned_block(nbytes, nbytes < kHostPage ? kAlignment : kHostPage, device);
  TORCH_CHECK_WITH(OutOfMemoryError, data.error() != Error::MemoryAllocationFailed,
                   "CUDA error: out of memory. Millpond is ", last_error_message());
  check(data.error());
  {
    const Locked guard(mutex_);
    live_[*data] = {*data, nbytes};
    stats_.blocks.increase(1);
    stats_.block_bytes.increase(nbytes);
    most_block_bytes_ =
        std::max(most_block_bytes_, static_cast<size_t>(stats_.block_bytes.current));
  }
  if (detail::reserved_pinned().pieces.added != segments) {
    note_growth(began);
  }
  return *data;
}

void PinnedMemory::deallocate(void* data) {
  const Locked guard(mutex_);
  auto entry = live_.extract(data);
  TORCH_CHECK(!entry.empty(), data, " is not a live pinned block");
  PinnedBlock& block = entry.mapped();
  if (block.streams.empty()) {
    try_release(block);
  } else if (record_fences(block, Moment::kFree); block.streams.empty()) {
    fenced_.push_back(std::move(block));
  } else {
    unfenced_.push_back(std::move(block));
  }
}

bool PinnedMemory::record_stream(const void* inside, c10::cuda::CUDAStream stream) {
  const Locked guard(mutex_);
  const auto after = live_.upper_bound(inside);
  if (after == live_.begin()) {
    return false;
  }
  PinnedBlock& block = std::prev(after)->second;
  if (inside >= static_cast<const char*>(block.data) + block.size) {
    return false;
  }
  if (std::ranges::find(block.streams, stream) == block.streams.end()) {
    block.streams.push_back(stream);
  }
  return true;
}

void PinnedMemory::empty_cache() {
  release_finished(Moment::kEmptying);
  give_back(SIZE_MAX);
}

PinnedMemory::Stats PinnedMemory::stats() {
  const Locked guard(mutex_);
  const detail::Reserved reserved = detail::reserved_pinned();
  Stats stats = stats_;
  stats.segments = to_stat(reserved.pieces, reserved_before_.pieces);
  stats.segment_bytes = to_stat(reserved.bytes, reserved_before_.bytes);
  return stats;
}

void PinnedMemory::reset_peaks() {
  const Locked guard(mutex_);
  detail::reset_pinned_peaks();
  stats_.blocks.reset_peak();
  stats_.block_bytes.reset_peak();
  stats_.pinning.reset_peak();
  stats_.unpinning.reset_peak();
}

void PinnedMemory::reset_totals() {
  const Locked guard(mutex_);
  reserved_before_ = detail::reserved_pinned();
  stats_.blocks.reset_accumulated();
  stats_.block_bytes.reset_accumulated();
  stats_.pinning.reset_accumulated();
  stats_.unpinning.reset_accumulated();
}

}  // namespace millpond::torch
