#include "private_pools.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "streams.h"

namespace millpond::torch {
namespace {

// A miss may record a device-wide event, which would break a capture that nobody has announced.
Result<void*> grow(detail::PrivateArena& arena, const Block& block) {
  const bool announces = is_capturing(block.stream);
  if (announces) {
    detail::announce_capture(true);
  }
  const Result<void*> data = allocate_in(arena, block.pool_stream, block.requested, kAlignment);
  if (announces) {
    detail::announce_capture(false);
  }
  return data;
}

}  // namespace

PrivatePool& PrivatePools::find_locked(c10::DeviceIndex device, c10::MempoolId_t id) {
  const auto found = pools_.find({device, id});
  TORCH_CHECK(found != pools_.end(), "cuda:", int{device}, " has no memory pool (", id.first, ", ",
              id.second, ")");
  return found->second;
}

PrivatePool& PrivatePools::find(c10::DeviceIndex device, c10::MempoolId_t id) {
  const Locked guard(mutex_);
  return find_locked(device, id);
}

void PrivatePools::for_each(const std::function<void(const PrivatePool&)>& visit) {
  const Locked guard(mutex_);
  for (const auto& [key, pool] : pools_) {
    visit(pool);
  }
}

void PrivatePools::retain(c10::DeviceIndex device, c10::MempoolId_t id,
                          const std::shared_ptr<CUDAAllocator>& source) {
  const Locked guard(mutex_);
  if (!pools_.contains({device, id})) {
    pools_.emplace(
        Pools::key_type{device, id},
        PrivatePool{device, id, checked(make_arena(device, sources_.wrap(device, id, source))),
                    source != nullptr});
  }
  ++find_locked(device, id).users;
}

void PrivatePools::release(c10::DeviceIndex device, c10::MempoolId_t id) {
  Ended ended;
  const Locked guard(mutex_);
  PrivatePool& pool = find_locked(device, id);
  TORCH_CHECK(pool.users > 0, "the memory pool has already been released");
  --pool.users;
  ended = release_if_unused(pool);
}

int PrivatePools::users(c10::DeviceIndex device, c10::MempoolId_t id) {
  const Locked guard(mutex_);
  return find_locked(device, id).users;
}

void PrivatePools::set_lends(c10::DeviceIndex device, c10::MempoolId_t id, bool lends) {
  const Locked guard(mutex_);
  if (lends || pools_.contains({device, id})) {
    find_locked(device, id).lends = lends;
  }
}

void PrivatePools::stop_splitting(c10::DeviceIndex device, c10::MempoolId_t id) {
  const Locked guard(mutex_);
  const PrivatePool& pool = find_locked(device, id);
  TORCH_CHECK(pool.blocks == 0, "a memory pool can stop splitting only while it has no tensors");
  check(detail::stop_splitting(*pool.arena));
}

PrivatePools::Ended PrivatePools::release_if_unused(PrivatePool& pool) {
  if (pool.users != 0 || pool.visitors != 0) {
    return {};
  }
  // What a failure leaves goes at the pool's next miss.
  (void)release_arena(*pool.arena);
  const auto leads_here = [&](const Route& route) { return route.pool == &pool; };
  const bool has_ended = pool.blocks == 0 && foreign_bytes(*pool.arena) == 0 &&
                         std::none_of(routes_.begin(), routes_.end(), leads_here);
  return has_ended ? pools_.extract({pool.device, pool.id}) : Ended();
}

bool PrivatePools::return_to_source(const Pools::key_type& key) {
  Ended ended;
  const Locked guard(mutex_);
  const auto found = pools_.find(key);
  if (found == pools_.end() || found->second.users != 0) {
    return false;
  }
  PrivatePool& pool = found->second;
  const size_t before = foreign_bytes(*pool.arena);
  Result<size_t> after = before;
  ++pool.visitors;
  {
    // The source may run Python.
    const Unlocked unlocked(mutex_);
    after = trim_arena(*pool.arena);
  }
  --pool.visitors;
  ended = release_if_unused(pool);
  PoolSources::rethrow_failure();
  return after.ok() && *after < before;
}

bool PrivatePools::return_borrowed_segments(c10::MempoolId_t only) {
  std::vector<Pools::key_type> keys;
  for_each([&](const PrivatePool& pool) {
    if (only == c10::MempoolId_t{} || only == pool.id) {
      keys.emplace_back(pool.device, pool.id);
    }
  });
  bool any = false;
  for (const Pools::key_type& key : keys) {
    any |= return_to_source(key);
  }
  return any;
}

void PrivatePools::begin_route(c10::DeviceIndex device, c10::MempoolId_t id, Filter filter) {
  retain(device, id, nullptr);
  const Locked guard(mutex_);
  routes_.push_back({&find_locked(device, id), std::move(filter)});
  has_routes_ = true;
}

void PrivatePools::end_route(c10::DeviceIndex device, c10::MempoolId_t id) {
  const Locked guard(mutex_);
  const PrivatePool* pool = &find_locked(device, id);
  const auto route = std::find_if(routes_.rbegin(), routes_.rend(),
                                  [&](const Route& each) { return each.pool == pool; });
  TORCH_CHECK(route != routes_.rend(), "nothing is being allocated to this memory pool");
  routes_.erase(std::next(route).base());
  has_routes_ = !routes_.empty();
}

void PrivatePools::reuse_from(PrivatePool& pool, Block& block) {
  block.pool_stream = pool.external_streams.name_for(block);
  block.pool = &pool;
  block.data = reuse_in(*pool.arena, block.pool_stream, block.requested, kAlignment);
  pool.blocks += block.data != nullptr ? 1 : 0;
}

bool PrivatePools::try_reuse(Block& block) {
  const auto route = std::find_if(routes_.rbegin(), routes_.rend(), [&](const Route& each) {
    return each.pool->device == block.device() && each.filter(block.stream.stream());
  });
  if (route == routes_.rend()) {
    return false;
  }
  reuse_from(*route->pool, block);
  return true;
}

bool PrivatePools::borrow(Block& block) {
  const Locked guard(mutex_);
  for (auto& [key, pool] : pools_) {
    if (pool.lends && pool.users != 0 && pool.device == block.device()) {
      if (reuse_from(pool, block); block.data != nullptr) {
        return true;
      }
    }
  }
  block.pool = nullptr;
  return false;
}

bool PrivatePools::reuse(Block& block) {
  const Locked guard(mutex_);
  return try_reuse(block);
}

bool PrivatePools::follow_to_free(const Block& block) {
  const Locked guard(mutex_);
  return block.pool->external_streams.follow_to_free(block);
}

Error PrivatePools::allocate(Block& block) {
  Ended ended;
  const Locked guard(mutex_);
  if (!try_reuse(block) || block.data != nullptr) {
    return Error::Ok;
  }
  PrivatePool& pool = *block.pool;
  ++pool.visitors;
  const auto leave = c10::make_scope_exit([&]() MILLPOND_UNANALYSED {
    --pool.visitors;
    ended = release_if_unused(pool);
  });
  Result<void*> data = nullptr;
  {
    // Running out of memory calls code that may free tensors.
    const Unlocked unlocked(mutex_);
    data = grow(*pool.arena, block);
  }
  block.data = *data;
  pool.blocks += data.ok() ? 1 : 0;
  try {
    PoolSources::rethrow_failure();
  } catch (...) {
    // The arena may have found room in another way.
    if (!data.ok()) {
      throw;
    }
  }
  return data.error();
}

void PrivatePools::deallocate(const Block& block) {
  // The block keeps its pool alive until it is counted out.
  check(deallocate_in(*block.pool->arena, block.pool_stream, block.data, block.requested));
  Ended ended;
  const Locked guard(mutex_);
  --block.pool->blocks;
  ended = release_if_unused(*block.pool);
}

void PrivatePools::rewind(PrivatePool& pool, const detail::ArenaCheckpoint& checkpoint,
                          size_t count) {
  const Locked guard(mutex_);
  check(rewind_arena(*pool.arena, checkpoint));
  pool.blocks += count;
}

}  // namespace millpond::torch
