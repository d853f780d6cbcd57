#include "streams.h"

#include <c10/cuda/CUDAGuard.h>
#include <millpond/cuda.h>
#include <millpond/detail/order_calls.h>

#include <algorithm>

namespace millpond::torch {
namespace {

using c10::cuda::CUDAStream;
using detail::Framework;

bool is_in_announced_capture(CUDAStream stream) {
  return detail::is_capture_announced(stream.device_index()) && is_capturing(stream);
}

}  // namespace

bool is_capturing(CUDAStream stream) {
  if (stream.id() == 0) {
    return false;
  }
  const c10::cuda::CUDAGuard device(stream.device_index());
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusActive;
  (void)cudaStreamIsCapturing(stream.stream(), &status);
  return status != cudaStreamCaptureStatusNone;
}

bool wait_for_device(c10::DeviceIndex device) {
  const Result<detail::Fence> fence = detail::fence_device(device);
  return fence.ok() && detail::wait_for(*fence) == Error::Ok;
}

DeviceAllocator& pool_allocator() { return CudaAllocator::instance(); }

const Streams::Known* Streams::find(CUDAStream stream) {
  const Known* known = state_of(stream.device_index()).first.load(std::memory_order_acquire);
  while (known != nullptr && known->stream != stream) {
    known = known->next;
  }
  return known;
}

const Streams::Known& Streams::remember(CUDAStream stream) {
  const std::lock_guard guard(mutex_);
  std::atomic<Known*>& first = state_of(stream.device_index()).first;
  if (find(stream) == nullptr) {
    first = new Known{stream, name_lasting_stream(Framework::PyTorch, stream.stream()), first};
  }
  return *find(stream);
}

detail::FrameworkStream Streams::name(CUDAStream stream) {
  const Known* known = find(stream);
  if (known == nullptr && lasts_for_ever(stream)) {
    known = &remember(stream);
  }
  return known != nullptr && !is_in_announced_capture(stream)
             ? known->name
             : checked(name_stream(Framework::PyTorch, stream.device_index(), stream.stream()));
}

CUDAStream Streams::stream_for(cudaStream_t handle, c10::DeviceIndex device) {
  if (const CUDAStream current = c10::cuda::getCurrentCUDAStream(device);
      current.stream() == handle) {
    return current;
  }
  for (const Known* each = state_of(device).first; each != nullptr; each = each->next) {
    if (each->name.handle == handle) {
      return each->stream;
    }
  }
  return c10::cuda::getStreamFromExternal(handle, device);
}

// The uses are declared at the free, as PyTorch's cover all work up to then.
bool Streams::declare_other_streams(const Block& block) {
  const std::lock_guard guard(mutex_);
  const auto declare = [&](CUDAStream other) {
    return lasts_for_ever(other) &&
           detail::declare_use(block.data, block.device(), other.stream()) == Error::Ok;
  };
  // Any stream may join a capture at any moment, and an event there would cover no real work.
  return !detail::is_capture_announced(block.device()) &&
         std::all_of(block.other_streams.begin(), block.other_streams.end(), declare);
}

// PyTorch's own captures keep only what is in their private pools.
bool Streams::may_belong_to_a_graph(const Block& block) {
  if (block.stream.id() == 0) {
    return false;
  }
  return find(block.stream) != nullptr ? detail::is_capture_announced(block.device()) &&
                                             state_of(block.device()).captures == 0
                                       : is_known_to_be_alive(block.stream);
}

void Streams::deallocate(const Block& block) {
  if (block.other_streams.empty() || declare_other_streams(block)) {
    (void)deallocate_for(block.origin, block.device(), block.data, may_belong_to_a_graph(block));
  } else {
    pool_allocator().deallocate(block.data, block.device());
  }
}

void Streams::begin_capture(c10::DeviceIndex device) {
  const std::lock_guard guard(mutex_);
  check(detail::announce_capture(device, true));
  ++all_captures_;
  ++state_of(device).captures;
}

void Streams::end_capture(c10::DeviceIndex device) {
  const std::lock_guard guard(mutex_);
  (void)detail::announce_capture(device, false);
  --all_captures_;
  --state_of(device).captures;
}

}  // namespace millpond::torch
