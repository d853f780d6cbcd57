#include "private_pools.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

namespace millpond::torch {
namespace {

constexpr size_t kSegmentUnit = size_t{2} << 20;

// With no stream, as a graph may replay on any. Such a call is safe only in an announced capture.
Result<void*> take_from_millpond(const Block& block, size_t size) {
  if (!is_capturing(block.stream)) {
    return pool_allocator().allocate(size, block.device(), kAlignment);
  }
  detail::announce_capture(true);
  const Result<void*> start = pool_allocator().allocate(size, block.device(), kAlignment);
  detail::announce_capture(false);
  return start;
}

Result<void*> new_segment(const PrivatePool& pool, const Block& block, size_t size) {
  if (pool.source == nullptr) {
    return take_from_millpond(block, size);
  }
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  void* start = pool.source->raw_alloc(size);
  TORCH_CHECK_WITH(OutOfMemoryError, start != nullptr,
                   "CUDA out of memory. The MemPool's own allocator refused ", size, " bytes");
  return start;
}

bool is_asleep(const PrivatePool& pool, const char* tag) {
  if (tag == nullptr || pool.source != nullptr) {
    return false;
  }
  const Result<PoolStats> stats = tag_stats(cuda_device(pool.device), tag);
  return stats.ok() && stats->asleep_bytes != 0;
}

}  // namespace

PrivatePool& PrivatePools::find_locked(c10::DeviceIndex device, c10::MempoolId_t id) {
  const auto found = pools_.find({device, id});
  TORCH_CHECK(found != pools_.end(), "cuda:", int{device}, " has no memory pool (", id.first, ", ",
              id.second, ")");
  return found->second;
}

PrivatePool& PrivatePools::find(c10::DeviceIndex device, c10::MempoolId_t id) {
  const std::lock_guard guard(mutex_);
  return find_locked(device, id);
}

void PrivatePools::for_each(const std::function<void(const PrivatePool&)>& visit) {
  const std::lock_guard guard(mutex_);
  for (const auto& [key, pool] : pools_) {
    visit(pool);
  }
}

void PrivatePools::retain(c10::DeviceIndex device, c10::MempoolId_t id,
                          std::shared_ptr<CUDAAllocator> source) {
  const std::lock_guard guard(mutex_);
  const PrivatePool fresh{.device = device, .id = id, .source = std::move(source)};
  ++pools_.try_emplace({device, id}, fresh).first->second.users;
}

void PrivatePools::release(c10::DeviceIndex device, c10::MempoolId_t id) {
  std::unique_lock lock(mutex_);
  PrivatePool& pool = find_locked(device, id);
  TORCH_CHECK(pool.users > 0, "the memory pool has already been released");
  --pool.users;
  shed_if_unused(pool, lock);
}

int PrivatePools::users(c10::DeviceIndex device, c10::MempoolId_t id) {
  const std::lock_guard guard(mutex_);
  return find_locked(device, id).users;
}

void PrivatePools::forget_if_empty(PrivatePool& pool) {
  const auto leads_here = [&](const Route& route) { return route.pool == &pool; };
  if (pool.users == 0 && pool.segments.pieces().empty() &&
      std::none_of(routes_.begin(), routes_.end(), leads_here)) {
    pools_.erase({pool.device, pool.id});
  }
}

void PrivatePools::shed_if_unused(PrivatePool& pool, std::unique_lock<std::mutex>& lock) {
  if (pool.users != 0 || pool.source != nullptr) {
    return;
  }
  const std::vector<Segments::Piece> empty = pool.segments.remove_empty_segments();
  const c10::DeviceIndex device = pool.device;
  forget_if_empty(pool);
  lock.unlock();
  for (const Segments::Piece& piece : empty) {
    pool_allocator().deallocate(piece.segment, device);
  }
}

// Lets go of the lock meanwhile, as the source may run Python.
bool PrivatePools::return_to_source(PrivatePool& pool, std::unique_lock<std::mutex>& lock) {
  std::vector<Segments::Piece> empty = pool.segments.remove_empty_segments();
  std::shared_ptr<CUDAAllocator> source = pool.source;
  ++pool.users;
  lock.unlock();
  const auto leave = c10::make_scope_exit([&] {
    lock.lock();
    for (const Segments::Piece& piece : empty) {
      pool.segments.add_segment(piece.segment, piece.size, piece.kind);
    }
    --pool.users;
    forget_if_empty(pool);
    lock.unlock();
    source.reset();
    lock.lock();
  });
  if (empty.empty() || !wait_for_device(pool.device)) {
    return false;
  }
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  for (; !empty.empty(); empty.pop_back()) {
    source->raw_delete(empty.back().segment);
  }
  return true;
}

bool PrivatePools::return_borrowed_segments(c10::MempoolId_t only) {
  bool any = false;
  std::unique_lock lock(mutex_);
  for (auto next = pools_.begin(); next != pools_.end();) {
    const auto key = next->first;
    PrivatePool& pool = next->second;
    if (pool.users == 0 && pool.source != nullptr &&
        (only == c10::MempoolId_t{} || only == pool.id)) {
      any |= return_to_source(pool, lock);
    }
    next = pools_.upper_bound(key);
  }
  return any;
}

void PrivatePools::begin_route(c10::DeviceIndex device, c10::MempoolId_t id, Filter filter) {
  retain(device, id, nullptr);
  const std::lock_guard guard(mutex_);
  routes_.push_back({&find_locked(device, id), std::move(filter)});
  has_routes_ = true;
}

void PrivatePools::end_route(c10::DeviceIndex device, c10::MempoolId_t id) {
  const std::lock_guard guard(mutex_);
  const PrivatePool* pool = &find_locked(device, id);
  const auto route = std::find_if(routes_.rbegin(), routes_.rend(),
                                  [&](const Route& each) { return each.pool == pool; });
  TORCH_CHECK(route != routes_.rend(), "nothing is being allocated to this memory pool");
  routes_.erase(std::next(route).base());
  has_routes_ = !routes_.empty();
}

std::optional<Segments::Kind> PrivatePools::take_hole(Block& block) {
  const auto route = std::find_if(routes_.rbegin(), routes_.rend(), [&](const Route& each) {
    return each.pool->device == block.device() && each.filter(block.stream.stream());
  });
  if (route == routes_.rend()) {
    return std::nullopt;
  }
  PrivatePool& pool = *route->pool;
  const Segments::Kind kind{pool.external_streams.owner_of(block), block.is_small(), current_tag()};
  block.pool = &pool;
  // A sleeping tag's holes have no memory, and the request for a segment says so.
  block.data = is_asleep(pool, kind.tag) ? nullptr : pool.segments.take(block.size(), kind);
  return kind;
}

bool PrivatePools::reuse(Block& block) {
  const std::lock_guard guard(mutex_);
  return take_hole(block).has_value();
}

bool PrivatePools::follow_to_free(const Block& block) {
  const std::lock_guard guard(mutex_);
  return block.pool->external_streams.follow_to_free(block);
}

Error PrivatePools::allocate(Block& block) {
  std::unique_lock lock(mutex_);
  const std::optional<Segments::Kind> found = take_hole(block);
  if (!found) {
    return Error::Ok;
  }
  PrivatePool& pool = *block.pool;
  const Segments::Kind kind = *found;
  if (block.data == nullptr &&
      pool.external_streams.inherit(pool.device, kind.stream, pool.segments)) {
    take_hole(block);
  }
  if (block.data != nullptr) {
    return Error::Ok;
  }

  // Unlocked, as running out of memory calls code that may free tensors.
  ++pool.users;
  lock.unlock();
  const auto leave = c10::make_scope_exit([&] {
    if (!lock.owns_lock()) {
      lock.lock();
    }
    --pool.users;
    shed_if_unused(pool, lock);
  });
  const size_t size = round_up(block.size(), kSegmentUnit);
  const Result<void*> start = new_segment(pool, block, size);
  if (start.ok()) {
    lock.lock();
    pool.segments.add_segment(static_cast<char*>(*start), size, kind);
    block.data = pool.segments.take(block.size(), kind);
  }
  return start.error();
}

void PrivatePools::deallocate(const Block& block) {
  std::unique_lock lock(mutex_);
  block.pool->segments.give_back(static_cast<char*>(block.data));
  shed_if_unused(*block.pool, lock);
}

void PrivatePools::allocate_again(const Block& block) {
  const std::lock_guard guard(mutex_);
  TORCH_CHECK(block.pool->segments.take_at(static_cast<char*>(block.data), block.size()),
              "the checkpoint's block at ", block.data, " is not free in its memory pool");
}

}  // namespace millpond::torch
