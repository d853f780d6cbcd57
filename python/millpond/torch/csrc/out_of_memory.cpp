#include "out_of_memory.h"

namespace millpond::torch {

void OutOfMemory::add_observer(OutOfMemoryObserver observer) {
  const Locked guard(mutex_);
  observers_.push_back(std::move(observer));
}

// A copy, as they may run any code.
std::vector<OutOfMemoryObserver> OutOfMemory::observers() {
  const Locked guard(mutex_);
  return observers_;
}

void OutOfMemory::raise(const Block& block) {
  using c10::CachingAllocator::format_size;
  const std::string breakdown = last_error_message();
  const c10::DeviceIndex device = block.device();
  books_.count_event(device, &DeviceStats::num_ooms);
  const DeviceInfo info = checked(device_info(cuda_device(device)));
  const size_t limit = checked(pool_stats(cuda_device(device))).limit_bytes;
  const size_t reserved = checked(detail::reserved_on(device)).bytes.current;
  const auto allocated = static_cast<size_t>(books_.stats(device).allocated_bytes.front().current);
  history_.record({TraceEntry::OOM,
                   device,
                   info.free_bytes,
                   block.size(),
                   block.stream.stream(),
                   {},
                   block.context});
  c10::reportOutOfMemoryToProfiler(static_cast<int64_t>(block.requested), allocated, reserved,
                                   block.stream.device());
  for (const OutOfMemoryObserver& observer : observers()) {
    observer(device, block.requested, std::min(info.total_bytes, limit), info.free_bytes);
  }
  // Libraries that retry with a smaller batch look for PyTorch's words, and read its figures.
  C10_THROW_ERROR(
      OutOfMemoryError,
      c10::str("CUDA out of memory. Tried to allocate ", format_size(block.size()), ". GPU ",
               int{device}, " has a total capacity of ", format_size(info.total_bytes),
               " of which ", format_size(info.free_bytes), " is free. ",
               limit != kNoLimit ? format_size(limit) + " allowed; " : "",
               "Of the allocated memory ", format_size(allocated), " is allocated by PyTorch, and ",
               format_size(reserved - std::min(allocated, reserved)),
               " is reserved by PyTorch but unallocated. Millpond is ", breakdown));
}

}  // namespace millpond::torch
