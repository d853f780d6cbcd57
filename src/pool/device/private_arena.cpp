#include "pool/device/private_arena.h"

#include <bit>

#include "core/containers.h"

namespace millpond::pool {
namespace {

StreamHandle handle_of(const Arena::StreamName& stream) {
  return static_cast<StreamHandle>(to_pointer(stream.handle));
}

}  // namespace

const std::shared_ptr<Arena>& PrivateArena::arena_in(Heap& heap) {
  for (const Part& part : open_) {
    if (part.heap == &heap) {
      return part.arena;
    }
  }
  reserve_more(open_, 1);
  // So that a release cannot fail.
  reserve_more(released_, open_.size() + 1);
  return open_.emplace_back(Part{&heap, heap.arenas().open()}).arena;
}

Result<void*> PrivateArena::allocate(size_t size, size_t alignment,
                                     Arena::StreamName stream) noexcept {
  const auto serve = [&](Heap& heap, size_t rounded) {
    return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
      // A copy, as the list may change while the mutex is free.
      const std::shared_ptr<Arena> arena = arena_in(heap);
      return heap.named_streams().allocate(arena, stream, rounded, alignment, lock);
    });
  };
  return tracer_.record(ladder_.allocate(
                            size, alignment, [] { return true; }, std::ref(serve)),
                        size, handle_of(stream));
}

void* PrivateArena::reuse(size_t size, size_t alignment, Arena::StreamName stream) noexcept {
  Heap* heap = heaps_.for_hit().heap;
  if (heap == nullptr || size - 1 >= kMaxBlock || alignment > kCell ||
      !std::has_single_bit(alignment)) {
    return nullptr;
  }
  void* block = to_pointer(*mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    return heap->named_streams().reuse(arena_in(*heap), stream, round_up(size, alignment),
                                       alignment);
  }));
  tracer_.record(block, size, handle_of(stream), current_tag());
  return block;
}

Error PrivateArena::deallocate(void* block, StreamHandle stream) noexcept {
  tracer_.record(block, 0, stream, nullptr);
  return heaps_.holding(to_address(block)).heap->frees().free_on_its_stream(to_address(block));
}

Error PrivateArena::release() noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    std::erase_if(released_, [](const Part& part) { return part.arena.use_count() == 1; });
    for (; !open_.empty(); open_.pop_back()) {
      released_.emplace_back(std::move(open_.back())).arena->set_open(false);
    }
    for (const Part& part : released_) {
      part.heap->arenas().release_unused();
    }
    return Error::Ok;
  });
}

Result<PrivateArena::Saved> PrivateArena::checkpoint(std::span<void* const> blocks) noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED -> Result<Saved> {
    Saved saved;
    size_t count = 0;
    for (const Part& part : open_) {
      saved.push_back({part.heap, part.heap->named_streams().checkpoint(part.arena, blocks)});
      count += saved.back().checkpoint.blocks().size();
    }
    if (count != blocks.size()) {
      return fail(
          Error::InvalidState,
          "cannot checkpoint a block that the memory pool made before it was last released");
    }
    return saved;
  });
}

Error PrivateArena::rewind(const Saved& saved) noexcept {
  MILLPOND_TRY(mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    for (auto part = saved.begin(); part != saved.end(); ++part) {
      const Error error = catch_host_exhaustion(
          [&]() DEVICE_LOCKED { return part->heap->named_streams().restore(part->checkpoint); });
      if (error != Error::Ok) {
        for (auto done = saved.begin(); done != part; ++done) {
          done->heap->named_streams().undo(done->checkpoint);
        }
        return error;
      }
    }
    return Error::Ok;
  }));
  for (const SavedPart& part : saved) {
    for (const Checkpoint::Block& block : part.checkpoint.blocks()) {
      tracer_.record(to_pointer(block.address), block.size, handle_of(block.stream),
                     part.heap->tag());
    }
  }
  return Error::Ok;
}

Result<std::vector<ArenaSegment>> PrivateArena::describe(bool by_page) noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED -> Result<std::vector<ArenaSegment>> {
    std::vector<ArenaSegment> segments;
    for (const Part& part : released_) {
      part.heap->named_streams().describe(*part.arena, segments);
    }
    for (const Part& part : open_) {
      part.heap->named_streams().describe(*part.arena, segments);
    }
    return by_page ? join_by_page(segments, heaps_.main().home_pages())
                   : join_neighbours(std::move(segments));
  });
}

}  // namespace millpond::pool
