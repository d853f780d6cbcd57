#include "pool/device/private_arena.h"

#include <bit>

namespace millpond::pool {
namespace {

StreamHandle handle_of(const Arena::StreamName& stream) {
  return static_cast<StreamHandle>(to_pointer(stream.handle));
}

Arena::StreamName for_size(Arena::StreamName stream, size_t size) {
  stream.is_small = size <= kMaxSmallBlock;
  return stream;
}

}  // namespace

PrivateArena::ShortcutKey PrivateArena::key_of(size_t heap_number, Arena::StreamName stream) {
  stream.id = 0;
  return {heap_number, stream};
}

PrivateArena::Shortcut PrivateArena::shortcut(size_t heap_number, const Arena::StreamName& stream) {
  const Locked guard(shortcuts_lock_);
  const auto found = shortcuts_.find(key_of(heap_number, stream));
  return found != shortcuts_.end() && found->second.stream_id == stream.id ? found->second
                                                                           : Shortcut{};
}

std::shared_ptr<Arena> PrivateArena::arena_in(Heap& heap) {
  const auto found = arenas_.find(&heap);
  return found != arenas_.end() ? found->second : nullptr;
}

Result<Address> PrivateArena::serve(Heap& heap, const Arena::StreamName& stream, size_t size,
                                    size_t alignment, DeviceLock& lock) {
  std::shared_ptr<Arena>& slot = arenas_[&heap];
  const std::shared_ptr<Arena> arena = slot = slot != nullptr ? slot : heap.arenas().open();
  const Result<Arena::NamedStream*> named = arena->stream(stream);
  MILLPOND_TRY(named.error());
  {
    const Locked guard(shortcuts_lock_);
    shortcuts_[key_of(heap.number(), stream)] = {stream.id, (*named)->cache, (*named)->cache_id};
  }
  return heap.named_streams().allocate(arena, **named, size, alignment, lock);
}

Result<void*> PrivateArena::allocate(size_t size, size_t alignment,
                                     Arena::StreamName stream) noexcept {
  const auto serve_in = [&](Heap& heap, size_t rounded) {
    return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
      return serve(heap, for_size(stream, size), rounded, alignment, lock);
    });
  };
  return tracer_.record(ladder_.allocate(
                            size, alignment, [] { return true; }, std::ref(serve_in)),
                        size, handle_of(stream));
}

void* PrivateArena::reuse(size_t size, size_t alignment, Arena::StreamName stream) noexcept {
  const Heaps::Route route = heaps_.for_hit();
  const Shortcut way = shortcut(route.number, for_size(stream, size));
  if (route.heap == nullptr || way.cache == nullptr || size - 1 >= kMaxBlock || alignment > kCell ||
      !std::has_single_bit(alignment)) {
    return nullptr;
  }
  void* block = to_pointer(*catch_host_exhaustion([&] {
    const Locked guard(*way.cache);
    const bool is_current = way.cache->serves(StreamCache::kArenaKey, way.cache_id);
    return Result(is_current ? way.cache->allocate(round_up(size, alignment)) : Address{0});
  }));
  tracer_.record(block, size, handle_of(stream), route.heap->tag());
  return block;
}

Error PrivateArena::deallocate(void* block, size_t size, Arena::StreamName stream) noexcept {
  tracer_.record(block, 0, handle_of(stream), nullptr);
  const Address address = to_address(block);
  const Heaps::Route route = heaps_.holding(address);
  const Shortcut way = shortcut(route.number, for_size(stream, size));
  const auto take_back = [&] {
    const Locked guard(*way.cache);
    size_t merged = 0;
    return Result(way.cache->serves(StreamCache::kArenaKey, way.cache_id) &&
                  way.cache->deallocate(address, merged));
  };
  if (way.cache != nullptr && *catch_host_exhaustion(take_back)) {
    return Error::Ok;
  }
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    return route.heap->named_streams().free(address, arena_in(*route.heap));
  });
}

void PrivateArena::forget_order(size_t size, Arena::StreamName stream) noexcept {
  if (const Shortcut way = shortcut(0, for_size(stream, size)); way.cache != nullptr) {
    const Locked guard(*way.cache);
    way.cache->sort_by_address();
  }
}

Error PrivateArena::release() noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    const std::map<Heap*, std::shared_ptr<Arena>> arenas = std::exchange(arenas_, {});
    for (const auto& [heap, arena] : arenas) {
      if (arena != nullptr) {
        arena->set_open(false);
      }
    }
    for (const auto& [heap, arena] : arenas) {
      heap->arenas().release_unused();
    }
    return Error::Ok;
  });
}

std::optional<BlockPlace> PrivateArena::locate(void* block) {
  Heap& heap = *heaps_.holding(to_address(block)).heap;
  const std::shared_ptr<Arena> arena = arena_in(heap);
  return arena != nullptr ? heap.named_streams().locate(to_address(block), *arena) : std::nullopt;
}

Result<PrivateArena::Saved> PrivateArena::checkpoint(std::span<void* const> blocks) noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED -> Result<Saved> {
    Saved saved;
    for (void* block : blocks) {
      std::optional<BlockPlace> place = locate(block);
      if (!place) {
        return fail(Error::InvalidState,
                    "cannot checkpoint %p: it is no block that the memory pool has made since its "
                    "last release",
                    block);
      }
      Heap* heap = heaps_.holding(place->address).heap;
      saved.try_emplace(heap, Checkpoint{arena_in(*heap)})
          .first->second.blocks.push_back(std::move(*place));
    }
    return saved;
  });
}

Error PrivateArena::rewind(const Saved& saved) noexcept {
  const auto restore_all = [&](DeviceLock&) DEVICE_LOCKED {
    for (auto part = saved.begin(); part != saved.end(); ++part) {
      const Error error = catch_host_exhaustion(
          [&]() DEVICE_LOCKED { return part->first->named_streams().restore(part->second); });
      for (auto done = saved.begin(); error != Error::Ok && done != part; ++done) {
        for (const BlockPlace& place : done->second.blocks) {
          (void)done->first->named_streams().free(place.address, done->second.arena);
        }
      }
      MILLPOND_TRY(error);
    }
    return Error::Ok;
  };
  MILLPOND_TRY(mutex_.run(restore_all));
  for (const auto& [heap, checkpoint] : saved) {
    for (const BlockPlace& place : checkpoint.blocks) {
      tracer_.record(to_pointer(place.address), place.size, handle_of(place.stream), heap->tag());
    }
  }
  return Error::Ok;
}

Result<std::vector<ArenaSegment>> PrivateArena::describe(std::span<const ArenaBlock> blocks,
                                                         bool by_page) noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED -> Result<std::vector<ArenaSegment>> {
    ArenaLayout layout;
    for (const ArenaBlock& block : blocks) {
      layout.add_block(block, locate(block.start));
    }
    for (const auto& [heap, arena] : arenas_) {
      if (arena != nullptr) {
        layout.add_free_memory(*arena);
      }
    }
    return by_page ? layout.by_page(heaps_.main().home_pages()) : layout.by_stream();
  });
}

}  // namespace millpond::pool
