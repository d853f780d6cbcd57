// The calls of PyTorch and CuPy, whose frees are not ordered after the blocks' readers.

#include "pool/device/device_pool.h"

namespace millpond::pool {
namespace {

StreamState state_of(const FrameworkStream& stream) {
  return {.key = stream.key, .id = stream.id, .of_framework = true};
}

// The lane is locked.
bool serves(const Lane& lane, const FrameworkStream& stream) {
  return lane.key == stream.key && lane.stream_id == stream.id;
}

}  // namespace

Address DevicePool::try_allocate(size_t size, size_t alignment,
                                 const FrameworkStream& stream) noexcept {
  Lane* lane = state_.lanes.guess(stream.key);
  if (lane == nullptr || !is_ordinary(size, alignment)) [[unlikely]] {
    return 0;
  }
  const std::lock_guard guard(lane->lock);
  return serves(*lane, stream) ? try_allocate(*lane, size) : 0;
}

void* DevicePool::reuse(size_t size, size_t alignment, const FrameworkStream& stream) noexcept {
  void* block = to_pointer(try_allocate(size, alignment, stream));
  if (block != nullptr && trace::is_on()) [[unlikely]] {
    record(block, size, stream.handle, nullptr);
  }
  return block;
}

Result<void*> DevicePool::take(size_t size, size_t alignment,
                               const FrameworkStream& stream) noexcept {
  if (const Address address = try_allocate(size, alignment, stream); address != 0) [[likely]] {
    return to_pointer(address);
  }
  const StreamState named = state_of(stream);
  return allocate_slowly(size, alignment, stream.handle, stream.capturing ? nullptr : &named);
}

Result<Address> DevicePool::serve_framework(size_t size, size_t alignment, StreamHandle stream,
                                            const StreamState& named) {
  const Result<LaneVisit> lane = visit(stream, named);
  MILLPOND_TRY(lane.error());
  // It has no stream, so that the host does any waiting: one name may stand for several streams.
  Request request{.size = size, .alignment = alignment, .lane = &**lane};
  // A tag's hits come this way too, and must not reach the driver.
  if (state_.options.tag != nullptr && alignment <= kCell) {
    const PoolLock lock(state_.mutex);
    MILLPOND_TRY(state_.require_awake());
    const std::lock_guard guard(request.lane->lock);
    if (const Address address = request.lane->allocate(size); address != 0) {
      return address;
    }
  }
  // A framework, too, looks for a capture that it was not told of before it calls cudaMalloc.
  if (*state_.fences.is_capturing(stream)) {
    return serve_stream(size, alignment, stream);
  }
  const Result<Domain> domain = state_.fences.domain_of(stream);
  MILLPOND_TRY(domain.error());
  if (*domain != nullptr) {
    return fail(Error::NotSupported,
                "the stream is of another device, or of a context from cuCtxCreate, where the pool "
                "cannot tell when a dropped array is idle; use the device's primary context (with "
                "PyCUDA, import pycuda.autoprimaryctx in place of pycuda.autoinit)");
  }
  PoolLock lock(state_.mutex);
  return miss_path_.serve(request, lock);
}

Error DevicePool::fence_frees() noexcept {
  return locked([&](PoolLock&) {
    for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
      pool->reclaimer_.fence_device();
    }
    return Error::Ok;
  });
}

Error DevicePool::put(void* pointer, const FrameworkStream& stream,
                      bool may_be_capturing) noexcept {
  const Address address = to_address(pointer);
  state_.labels.prefetch(address);
  if (address == 0 || state_.health.load(std::memory_order_relaxed) != Health::kGood) [[unlikely]] {
    return put(pointer);
  }
  if (DevicePool* tagged = tagged_pool_at(address)) [[unlikely]] {
    return tagged->recount_after(tagged->put(pointer, stream, may_be_capturing));
  }
  const Error error =
      catch_host_exhaustion([&] { return free_for_framework(address, stream, may_be_capturing); });
  if (error == Error::Ok) [[likely]] {
    return error;
  }
  // The quarantine takes a free when the host is out of memory, but cannot wait for a graph.
  const bool may_quarantine = (error == Error::MemoryAllocationFailed && !may_be_capturing) ||
                              state_.health.load(std::memory_order_relaxed) != Health::kGood;
  return may_quarantine ? put(pointer) : error;
}

Error DevicePool::free_for_framework(Address address, const FrameworkStream& stream,
                                     bool may_be_capturing) {
  const Result<bool> capturing =
      may_be_capturing ? state_.fences.is_capturing(stream.handle) : false;
  MILLPOND_TRY(capturing.error());
  if (StreamState seen; *capturing) {
    MILLPOND_TRY(state_.fences.inspect(stream.handle, seen));
    if (seen.capturing && !seen.capture_invalidated) {
      return free_in_capture(address, stream.handle, seen);
    }
  }
  if (Lane* lane = state_.lanes.guess(stream.key)) [[likely]] {
    const std::lock_guard guard(lane->lock);
    if (size_t merged = 0; serves(*lane, stream) && lane->deallocate(address, merged)) [[likely]] {
      return Error::Ok;
    }
  }

  // No stream can reuse a block that was made in a capture, on a stream that is gone, or in debug
  // mode, and the quarantine has the same fence.
  PoolLock lock(state_.mutex);
  const StreamState named = state_of(stream);
  const bool is_reusable = !stream.capturing && !state_.lanes.has_passed_on(named) &&
                           state_.options.debug == DebugMode::kOff;
  const Result<LaneVisit> lane =
      is_reusable ? state_.lanes.visit(stream.handle, named) : Error::NotFound;
  lock.unlock();
  return free_on_lane(address, lane.ok() ? **lane : state_.lanes.quarantine(), nullptr);
}

}  // namespace millpond::pool
