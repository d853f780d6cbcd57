#include "pool_source.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>

#include <exception>
#include <utility>

#include "block.h"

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

}  // namespace

detail::ForeignSource as_source(c10::DeviceIndex device,
                                const std::shared_ptr<CUDAAllocator>& allocator) {
  if (allocator == nullptr) {
    return {};
  }
  const auto allocate = [device, allocator](size_t size) {
    void* start = nullptr;
    call_source([&] {
      start = allocator->raw_alloc(size);
      // PyTorch, too, gives up its cache and asks again.
      if (start == nullptr && !detail::is_capture_announced(device) &&
          detail::trim_device(device) == Error::Ok) {
        start = allocator->raw_alloc(size);
      }
      TORCH_CHECK_WITH(OutOfMemoryError, start != nullptr,
                       "CUDA out of memory. The MemPool's own allocator refused ", size, " bytes");
    });
    return start;
  };
  return {allocate, [allocator](void* start, size_t) {
            return call_source([&] { allocator->raw_delete(start); });
          }};
}

void rethrow_source_failure() {
  if (source_failure != nullptr) {
    std::rethrow_exception(std::exchange(source_failure, nullptr));
  }
}

}  // namespace millpond::torch
