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
  return stream.id() != 0 && detail::is_capture_announced(stream.device_index()) &&
         is_capturing(stream);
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
  const Known* known = first_of(stream.device_index()).load(std::memory_order_acquire);
  while (known != nullptr && known->stream != stream) {
    known = known->next;
  }
  return known;
}

const Streams::Known& Streams::remember(CUDAStream stream) {
  const Locked guard(mutex_);
  std::atomic<Known*>& first = first_of(stream.device_index());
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
  for (const Known* each = first_of(device); each != nullptr; each = each->next) {
    if (each->name.handle == handle) {
      return each->stream;
    }
  }
  return c10::cuda::getStreamFromExternal(handle, device);
}

// The uses are declared at the free, as PyTorch's cover all work up to then.
bool Streams::declare_other_streams(const Block& block) {
  const Locked guard(mutex_);
  const auto declare = [&](CUDAStream other) {
    return lasts_for_ever(other) &&
           detail::declare_use(block.data, block.device(), other.stream()) == Error::Ok;
  };
  // Any stream may join a capture at any moment, and an event there would cover no real work.
  return !detail::is_capture_announced(block.device()) &&
         std::all_of(block.other_streams.begin(), block.other_streams.end(), declare);
}

// PyTorch's own captures keep only what is in their private pools.
bool Streams::is_another_library_capturing(c10::DeviceIndex device) {
  return detail::is_capture_announced(device) && captures_ == 0;
}

bool Streams::may_belong_to_a_graph(const Block& block) {
  if (block.stream.id() == 0) {
    return false;
  }
  return find(block.stream) != nullptr ? is_another_library_capturing(block.device())
                                       : is_known_to_be_alive(block.stream);
}

void Streams::deallocate(const Block& block) {
  if (block.other_streams.empty() || declare_other_streams(block)) {
    (void)deallocate_for(block.origin, block.device(), block.data, may_belong_to_a_graph(block));
    return;
  }
  const auto keep_for_graph = [&](CUDAStream stream) {
    if (is_known_to_be_alive(stream) && is_capturing(stream)) {
      check(detail::declare_use(block.data, block.device(), stream.stream()));
    }
  };
  if (captures_ == 0) {
    keep_for_graph(block.stream);
    std::for_each(block.other_streams.begin(), block.other_streams.end(), keep_for_graph);
  }
  pool_allocator().deallocate(block.data, block.device());
}

void Streams::begin_capture() {
  const Locked guard(mutex_);
  detail::announce_capture(true);
  ++captures_;
}

void Streams::end_capture() {
  const Locked guard(mutex_);
  detail::announce_capture(false);
  --captures_;
}

}  // namespace millpond::torch
