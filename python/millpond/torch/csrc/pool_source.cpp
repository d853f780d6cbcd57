#include "pool_source.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>

#include <exception>
#include <utility>

namespace millpond::torch {
namespace {

// No exception may pass through the library.
thread_local std::exception_ptr source_failure;

template <typename Call>
bool call_source(Call call) noexcept {
  try {
    if (source_failure == nullptr) {
      const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
      call();
    }
  } catch (...) {
    source_failure = std::current_exception();
  }
  return source_failure == nullptr;
}

void* ask_for_segment(CUDAAllocator& allocator, c10::DeviceIndex device, size_t size) {
  void* start = allocator.raw_alloc(size);
  // PyTorch, too, gives up its cache and asks again.
  if (start == nullptr && !detail::is_capture_announced(device) &&
      detail::trim_device(device) == Error::Ok) {
    start = allocator.raw_alloc(size);
  }
  TORCH_CHECK_WITH(OutOfMemoryError, start != nullptr, "CUDA out of memory. Tried to allocate ",
                   c10::CachingAllocator::format_size(size),
                   ". The MemPool's own allocator refused ", size, " bytes");
  return start;
}

}  // namespace

void PoolSources::add(void* start, History::Event event) {
  event.context = history_.gather(RecordContext::STATE);
  {
    const Locked guard(mutex_);
    origins_[start] = {count_++, event.context};
  }
  history_.record(event);
}

void PoolSources::remove(void* start, History::Event event) {
  event.context = history_.gather(RecordContext::ALL);
  history_.record(event);
  const Locked guard(mutex_);
  origins_.erase(start);
}

std::optional<PoolSources::Origin> PoolSources::origin_of(const void* segment) {
  const Locked guard(mutex_);
  const auto found = origins_.find(segment);
  return found != origins_.end() ? std::optional(found->second) : std::nullopt;
}

detail::ForeignSource PoolSources::wrap(c10::DeviceIndex device, c10::MempoolId_t pool,
                                        const std::shared_ptr<CUDAAllocator>& allocator) {
  if (allocator == nullptr) {
    return {};
  }
  const auto event = [=](TraceEntry::Action action, void* start, size_t size) {
    return History::Event{action, device, reinterpret_cast<size_t>(start), size, nullptr, pool};
  };
  const auto allocate = [=, this](size_t size) {
    void* start = nullptr;
    call_source([&] {
      start = ask_for_segment(*allocator, device, size);
      add(start, event(TraceEntry::SEGMENT_ALLOC, start, size));
    });
    return start;
  };
  const auto deallocate = [=, this](void* start, size_t size) {
    return call_source([&] {
      remove(start, event(TraceEntry::SEGMENT_FREE, start, size));
      allocator->raw_delete(start);
    });
  };
  return {allocate, deallocate};
}

void PoolSources::rethrow_failure() {
  if (source_failure != nullptr) {
    std::rethrow_exception(std::exchange(source_failure, nullptr));
  }
}

}  // namespace millpond::torch
