#include "pool/heap/arenas.h"

namespace millpond::pool {

std::shared_ptr<Arena> Arenas::make() {
  return arenas_.emplace_back(std::make_shared<Arena>(caches_, fences_));
}

std::shared_ptr<Arena> Arenas::open() {
  std::shared_ptr<Arena> arena = make();
  arena->set_open(true);
  return arena;
}

Error Arenas::add_capture(const std::shared_ptr<Arena>& arena, StreamHandle stream, uint64_t id) {
  by_capture_.emplace(id, arena);
  const Error error =
      catch_host_exhaustion([&]() DEVICE_LOCKED { return arena->add_capture(id, stream); });
  if (error != Error::Ok) {
    by_capture_.erase(id);
  }
  return error;
}

Error Arenas::attach(const std::shared_ptr<Arena>& arena, StreamHandle stream) {
  const Result<uint64_t> id = fences_.capture_id(stream);
  MILLPOND_TRY(id.error());
  if (const auto known = by_capture_.find(*id); known != by_capture_.end()) {
    return known->second == arena
               ? Error::Ok
               : fail(Error::InvalidState,
                      "this capture already has an arena; attach before it first uses the pool");
  }
  return add_capture(arena, stream, *id);
}

Result<ArenaSite> Arenas::enter(StreamHandle stream, uintptr_t key) {
  const Result<uint64_t> id = fences_.capture_id(stream);
  MILLPOND_TRY(id.error());
  if (!by_capture_.contains(*id)) {
    release_unused();
    MILLPOND_TRY(add_capture(make(), stream, *id));
  }
  const std::shared_ptr<Arena>& arena = by_capture_.at(*id);
  const Result<StreamCache*> cache = arena->branch(stream, key);
  MILLPOND_TRY(cache.error());
  return ArenaSite{arena, *cache, *id};
}

void Arenas::release_unused() {
  for (size_t index = arenas_.size(); index-- > 0;) {
    Arena& arena = *arenas_[index];
    while (const std::optional<uint64_t> finished = arena.drop_finished_capture()) {
      by_capture_.erase(*finished);
    }
    if (!arena.is_in_use()) {
      arena.release();
      arenas_.erase(arenas_.begin() + static_cast<ptrdiff_t>(index));
    }
  }
}

}  // namespace millpond::pool
