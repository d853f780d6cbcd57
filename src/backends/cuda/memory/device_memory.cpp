#include "backends/cuda/memory/device_memory.h"

#include "backends/cuda/scopes.h"

namespace millpond::cuda {

Result<size_t> DevicePages::ask_free_bytes() {
  size_t free = 0;
  size_t total = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemGetInfo",
                           [&](const Driver& cu) { return cu.mem_get_info(&free, &total); }));
  return free;
}

size_t DevicePages::free_bytes() { return *ask_free_bytes(); }

size_t DevicePages::headroom() {
  // Such a GPU can also have the host's page cache, which the driver does not count as free.
  if (is_integrated_) {
    return total_;
  }
  const Result<size_t> free = ask_free_bytes();
  return free.ok() ? *free : total_;
}

Result<Address> DevicePages::allocate_segment(size_t size) {
  CUdeviceptr start = 0;
  MILLPOND_TRY(call_safely(context_, "cuMemAlloc",
                           [&](const Driver& cu) { return cu.mem_alloc(&start, size); }));
  return Address{start};
}

Error DevicePages::free_segment(Range segment) {
  return call_safely(context_, "cuMemFree",
                     [&](const Driver& cu) { return cu.mem_free(segment.start); });
}

template <typename Enqueue>
Error DevicePages::run_aside(const char* name, Enqueue enqueue) {
  if (side_stream_ == nullptr) {
    MILLPOND_TRY(call_safely(context_, "cuStreamCreate", [&](const Driver& cu) {
      return cu.stream_create(&side_stream_, CU_STREAM_NON_BLOCKING);
    }));
  }
  MILLPOND_TRY(call_safely(context_, name, enqueue));
  const auto drain = [&] {
    return call_safely(context_, "cuStreamSynchronize",
                       [&](const Driver& cu) { return cu.stream_synchronize(side_stream_); });
  };
  // The work is queued, and the caller is about to let go of what it touches.
  return drain() == Error::Ok ? Error::Ok : drain();
}

Error DevicePages::fill(Range range, uint8_t value) {
  return run_aside("cuMemsetD8Async", [&](const Driver& cu) {
    return cu.memset_async(range.start, value, range.size(), side_stream_);
  });
}

Error DevicePages::read(Range range, uint8_t* destination) {
  return run_aside("cuMemcpyAsync", [&](const Driver& cu) {
    return cu.memcpy_async(to_address(destination), range.start, range.size(), side_stream_);
  });
}

}  // namespace millpond::cuda
