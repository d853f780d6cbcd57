#include "tensor_memory.h"

#include <algorithm>
#include <cstdio>

#include "sanitizer.h"
#include "settings.h"

namespace millpond::torch {
namespace {

/// PyTorch's own drops the sent tensors that their receivers are done with.
bool run_free_memory_callbacks() {
  bool has_freed = false;
  auto& registry = *c10::FreeCudaMemoryCallbacksRegistry();
  for (const std::string& name : registry.Keys()) {
    has_freed |= registry.Create(name)->Execute();
  }
  return has_freed;
}

}  // namespace

using Effort = WaitingRoom::Effort;

TensorMemory& TensorMemory::instance() {
  static auto* const memory = new TensorMemory;
  return *memory;
}

bool TensorMemory::reuse(Block& block) {
  if (!pools.has_routes() || !pools.reuse(block)) {
    block.data = reuse_for(block.origin, block.device(), block.requested, kAlignment);
  }
  return block.data != nullptr;
}

Error TensorMemory::try_allocate(Block& block) {
  if (has_sent_.load(std::memory_order_relaxed)) [[unlikely]] {
    if (reuse(block)) {
      return Error::Ok;
    }
    run_free_memory_callbacks();
  }
  // Only a miss looks at what waits, so that a hit queries no event.
  if (!waiting_.empty()) [[unlikely]] {
    if (reuse(block)) {
      return Error::Ok;
    }
    settle(Effort::kDeviceFence);
    while (!reuse(block) && waiting_.throttle(block.device(), books.peak_bytes(block.device()))) {
      settle(Effort::kNoDeviceFence);
    }
    if (block.data != nullptr) {
      return Error::Ok;
    }
  }
  block.pool = nullptr;
  if (pools.has_routes()) {
    if (const Error error = pools.allocate(block); block.pool != nullptr) {
      return error;
    }
  }
  const Result<void*> data =
      allocate_for(block.origin, block.device(), block.requested, kAlignment);
  block.data = *data;
  return data.error();
}

Error TensorMemory::try_harder(Block& block) {
  if (block.pool == nullptr && !block.origin.capturing && pools.borrow(block)) {
    return Error::Ok;
  }
  books.count_event(block.device(), &DeviceStats::num_alloc_retries);
  const bool has_freed = run_free_memory_callbacks();
  return let_go() || has_freed ? try_allocate(block) : Error::MemoryAllocationFailed;
}

void TensorMemory::begin_use(c10::DeviceIndex device) {
  if (!used_.at(static_cast<size_t>(device)).exchange(true)) {
    apply_settings(device);
  }
}

void* TensorMemory::allocate(size_t nbytes, c10::cuda::CUDAStream stream) {
  if (nbytes == 0) {
    return nullptr;
  }
  TORCH_CHECK_WITH(OutOfMemoryError, nbytes < size_t{1} << 60,
                   "CUDA out of memory. Tried to allocate more than 1EB memory.");
  check(detail::check_context(stream.device_index()));
  Block block{.requested = nbytes, .stream = stream, .origin = streams.name(stream)};
  if (!has_used(block.device())) [[unlikely]] {
    begin_use(block.device());
  }
  const bool is_followed = history.is_on();
  if (is_followed) [[unlikely]] {
    block.context = history.gather(RecordContext::STATE);
  }
  if (captures.any()) [[unlikely]] {
    captures.forget_failed(false);
    block.era = block.origin.capturing && captures.any() ? captures.era() : 0;
  }
  Error error = try_allocate(block);
  if (error != Error::Ok) [[unlikely]] {
    error = error == Error::MemoryAllocationFailed ? try_harder(block) : error;
    if (error == Error::MemoryAllocationFailed) {
      out_of_memory.raise(block);
    }
    check(error);
  }
  if (is_followed) [[unlikely]] {
    history.record(TraceEntry::ALLOC, block);
  }
  void* data = block.data;
  const size_t size = block.size();
  books.add(std::move(block));
  tell_profiler(data, static_cast<int64_t>(size), stream.device());
  tell_sanitizer_of_allocation(data);
  return data;
}

void TensorMemory::note_drop(Block& block) {
  if (Context context = history.gather(RecordContext::ALL)) {
    block.context = std::move(context);
  }
  history.record(TraceEntry::FREE_REQUESTED, block);
}

void TensorMemory::release(const Block& block) {
  if (history.is_on()) [[unlikely]] {
    history.record(TraceEntry::FREE_COMPLETED, block);
  }
  if (block.pool != nullptr) {
    pools.deallocate(block);
  } else {
    streams.deallocate(block);
  }
}

bool TensorMemory::deallocate(void* data) {
  std::optional<Block> block = books.remove(data);
  if (!block) {
    return data == nullptr;
  }
  tell_profiler(data, -static_cast<int64_t>(block->size()), block->stream.device());
  tell_sanitizer_of_free(data);
  if (history.is_on()) [[unlikely]] {
    note_drop(*block);
  }
  // Libraries free in destructors, so the refusal is no exception.
  if (detail::cover_context(block->device()) != Error::Ok) [[unlikely]] {
    std::fprintf(stderr, "millpond: a tensor could not be freed: %s\n", last_error_message());
    return true;
  }
  const auto is_beyond_the_pool = [&](c10::cuda::CUDAStream other) {
    return block->pool != nullptr || other.device_index() != block->device();
  };
  if (block->pool != nullptr && block->era == captures.era() &&
      (!block->other_streams.empty() || !pools.follow_to_free(*block))) {
    // No work outside the graph has seen it, so it waits only for the end of the capture.
    block->other_streams.clear();
    waiting_.add(std::move(*block));
  } else if (std::any_of(block->other_streams.begin(), block->other_streams.end(),
                         is_beyond_the_pool)) {
    waiting_.add(std::move(*block));
  } else {
    release(*block);
  }
  return true;
}

bool TensorMemory::let_go(c10::MempoolId_t only) {
  const bool held_some = !waiting_.empty() || captures.any();
  settle(Effort::kWait);
  return !captures.any() && (pools.return_borrowed_segments(only) || held_some);
}

void TensorMemory::settle(Effort effort) {
  if (captures.any()) [[unlikely]] {
    captures.forget_failed(effort == Effort::kWait);
  }
  if (!waiting_.empty()) {
    for (const Block& block : waiting_.take_finished(effort)) {
      release(block);
    }
  }
}

void TensorMemory::tell_profiler(void* data, int64_t change, c10::Device device) {
  if (c10::memoryProfilingEnabled()) [[unlikely]] {
    const auto allocated = books.stats(device.index()).allocated_bytes.front().current;
    c10::reportMemoryUsageToProfiler(data, change, static_cast<size_t>(allocated),
                                     detail::reserved_on(device.index())->bytes.current, device);
  }
}

}  // namespace millpond::torch
