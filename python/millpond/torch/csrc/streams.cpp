#include "streams.h"

#include <c10/cuda/CUDAGuard.h>
#include <millpond/cuda.h>

namespace millpond::torch {
namespace {

using c10::cuda::CUDAStream;

// Asking a capturing stream would break its capture.
unsigned long long unique_id(CUDAStream stream) {
  const c10::cuda::CUDAGuard device(stream.device_index());
  unsigned long long id = 0;
  return !is_capturing(stream) && cudaStreamGetId(stream.stream(), &id) == cudaSuccess ? id : 0;
}

// An external stream is known to be alive only while it is current, and even then its handle may
// have passed to a new one. Inside a capture the pool finds that out for itself.
bool can_free_on_external_stream(const Block& block) {
  return block.stream == c10::cuda::getCurrentCUDAStream(block.device()) &&
         (is_capturing(block.stream) ||
          (block.stream_id != 0 && block.stream_id == unique_id(block.stream)));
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

DeviceAllocator& pool_allocator() { return CudaAllocator::instance(); }

BoundStream* Streams::find(CUDAStream stream) {
  Binding* binding = state_of(stream.device_index()).first.load(std::memory_order_acquire);
  while (binding != nullptr && binding->stream != stream) {
    binding = binding->next;
  }
  return binding != nullptr ? &binding->bound : nullptr;
}

// The caller holds the mutex. A stream that cannot be bound now is served by its handle.
BoundStream* Streams::bind(CUDAStream stream) {
  PerDevice& device = state_of(stream.device_index());
  if (BoundStream* bound = find(stream); bound != nullptr || device.captures != 0) {
    return bound;
  }
  Result<BoundStream> bound =
      BoundStream::bind(cuda_device(stream.device_index()), stream.stream());
  if (!bound.ok()) {
    return nullptr;
  }
  auto* binding = new Binding{stream, std::move(*bound), device.first};
  device.first.store(binding, std::memory_order_release);
  return &binding->bound;
}

CUDAStream Streams::stream_for(cudaStream_t handle, c10::DeviceIndex device) {
  if (const CUDAStream current = c10::cuda::getCurrentCUDAStream(device);
      current.stream() == handle) {
    return current;
  }
  for (Binding* each = state_of(device).first; each != nullptr; each = each->next) {
    if (each->stream.stream() == handle) {
      return each->stream;
    }
  }
  return c10::cuda::getStreamFromExternal(handle, device);
}

Error Streams::allocate(Block& block) {
  BoundStream* bound = find(block.stream);
  if (bound == nullptr && lasts_for_ever(block.stream)) {
    const std::lock_guard guard(mutex_);
    bound = bind(block.stream);
  } else if (bound == nullptr) {
    block.stream_id = unique_id(block.stream);
  }
  const Result<void*> data =
      bound != nullptr ? bound->allocate(block.requested, kAlignment)
                       : pool_allocator().allocate_async(block.requested, block.device(),
                                                         block.stream.stream(), kAlignment);
  block.data = data.ok() ? *data : nullptr;
  return data.error();
}

bool Streams::is_in_announced_capture(CUDAStream stream) {
  return state_of(stream.device_index()).captures != 0 && is_capturing(stream);
}

// The uses are declared at the free, as PyTorch's cover all work up to then.
bool Streams::order_after_other_streams(const Block& block) {
  const std::lock_guard guard(mutex_);
  for (const CUDAStream other : block.other_streams) {
    // A use declared in a capture would not cover the stream's work from before it.
    if (!lasts_for_ever(other) || is_in_announced_capture(other)) {
      return false;
    }
    // Bound, its uses need no event until the memory is wanted.
    bind(other);
    if (pool_allocator().declare_use(block.data, block.device(), other.stream()) != Error::Ok) {
      return false;
    }
  }
  return true;
}

void Streams::deallocate(const Block& block) {
  BoundStream* bound = find(block.stream);
  // Freed on a capturing stream, the block would be kept for as long as the graph.
  const bool in_order = bound != nullptr || lasts_for_ever(block.stream)
                            ? !is_in_announced_capture(block.stream)
                            : can_free_on_external_stream(block);
  if (!in_order || (!block.other_streams.empty() && !order_after_other_streams(block))) {
    pool_allocator().deallocate(block.data, block.device());
  } else if (bound != nullptr) {
    bound->deallocate(block.data);
  } else {
    pool_allocator().deallocate_async(block.data, block.device(), block.stream.stream());
  }
}

void Streams::begin_capture(c10::DeviceIndex device) {
  const std::lock_guard guard(mutex_);
  // An announcement needs at least one binding.
  TORCH_CHECK(bind(c10::cuda::getDefaultCUDAStream(device)) != nullptr, last_error_message());
  ++all_captures_;
  if (state_of(device).captures++ == 0) {
    for (Binding* each = state_of(device).first; each != nullptr; each = each->next) {
      each->bound.begin_capture();
    }
  }
}

void Streams::end_capture(c10::DeviceIndex device) {
  const std::lock_guard guard(mutex_);
  --all_captures_;
  if (--state_of(device).captures == 0) {
    for (Binding* each = state_of(device).first; each != nullptr; each = each->next) {
      each->bound.end_capture();
    }
  }
}

}  // namespace millpond::torch
