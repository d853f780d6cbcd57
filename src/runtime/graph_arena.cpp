#include <millpond/graph_arena.h>

#include <memory>
#include <utility>

#include "runtime/built_in.h"

namespace millpond {

struct detail::SharedArena {
  pool::DevicePool* pool = nullptr;
  std::shared_ptr<pool::Arena> arena;
};

Result<GraphArena> GraphArena::create(Device device) {
  return catch_host_exhaustion([&]() -> Result<GraphArena> {
    const Result<pool::DevicePool*> pool = runtime::built_in_pool(device);
    MILLPOND_TRY(pool.error());
    if (device.is_cpu()) {
      return fail(Error::NotSupported, "the CPU device has no graphs");
    }
    auto shared = std::make_unique<detail::SharedArena>();
    Result<std::shared_ptr<pool::Arena>> arena = (*pool)->open_arena();
    MILLPOND_TRY(arena.error());
    *shared = {*pool, std::move(*arena)};
    return GraphArena(shared.release());
  });
}

GraphArena::~GraphArena() {
  if (const std::unique_ptr<detail::SharedArena> shared{arena_}) {
    shared->pool->close_arena(*shared->arena);
  }
}

GraphArena::GraphArena(GraphArena&& other) noexcept
    : arena_(std::exchange(other.arena_, nullptr)) {}

GraphArena& GraphArena::operator=(GraphArena&& other) noexcept {
  GraphArena taken(std::move(other));
  std::swap(arena_, taken.arena_);
  return *this;
}

Error GraphArena::attach(Stream stream) {
  if (arena_ == nullptr) {
    return fail(Error::InvalidState, "this GraphArena is empty or moved from");
  }
  return arena_->pool->attach(arena_->arena, stream.handle());
}

}  // namespace millpond
