#include <millpond/detail/arena_calls.h>

#include <optional>

#include "runtime/built_in.h"
#include "runtime/foreign_pages.h"
#include "runtime/whole_segments.h"

namespace millpond::detail {
namespace {

pool::Arena::StreamName name_of(const ArenaStream& stream) {
  return {.handle = to_address(stream.handle), .id = stream.id, .is_captured = stream.captured};
}

ForeignSource blocks_of(pool::DevicePool& pool) {
  return {[&pool](size_t size) { return *pool.allocate(size, pool::kCell); },
          [&pool](void* start, size_t /*size*/) { return pool.deallocate(start) == Error::Ok; }};
}

// Under the preloaded library, a source's cudaMalloc may give a block of the pool itself.
ForeignSource counted_by(pool::DevicePool& pool, const ForeignSource& source) {
  const auto is_foreign = [](void* start) {
    const Result<pool::DevicePool*> holder =
        pool::check_range({to_address(start), to_address(start) + 1}, false);
    return holder.ok() && *holder == nullptr;
  };
  const auto allocate = [=, &pool](size_t size) -> void* {
    void* start = source.allocate(size);
    if (start != nullptr && (!is_foreign(start) || pool.add_foreign(size) == Error::Ok)) {
      return start;
    }
    if (start != nullptr) {
      source.deallocate(start, size);
    }
    (void)fail(Error::MemoryAllocationFailed, "out of memory for a pool with its own allocator");
    return nullptr;
  };
  const auto deallocate = [=, &pool](void* start, size_t size) {
    const bool was_counted = is_foreign(start);
    const bool is_freed = source.deallocate(start, size);
    pool.remove_foreign(is_freed && was_counted ? size : 0);
    return is_freed;
  };
  return {allocate, deallocate};
}

}  // namespace

struct PrivateArena {
  ~PrivateArena() {
    if (memory != nullptr) {
      report(memory->release());
    }
  }

  [[nodiscard]] void* to_real(void* block) const {
    return foreign_pages ? foreign_pages->to_real(block) : block;
  }
  [[nodiscard]] void* to_pools(void* block) const {
    return foreign_pages ? foreign_pages->to_pools(block) : block;
  }

  pool::DevicePool* device = nullptr;
  /// Empty unless the user has one.
  ForeignSource source;
  /// With this, the rest stay unused.
  std::optional<runtime::WholeSegments> whole;
  std::optional<runtime::ForeignPages> foreign_pages;
  std::optional<pool::DevicePool> foreign_pool;
  std::unique_ptr<pool::PrivateArena> memory;
};

struct ArenaCheckpoint {
  pool::PrivateArena::Saved saved;
};

Result<std::shared_ptr<PrivateArena>> make_arena(int index, ForeignSource source) noexcept {
  const Result<pool::DevicePool*> found = runtime::built_in_pool({DeviceType::CUDA, index});
  MILLPOND_TRY(found.error());
  return catch_host_exhaustion([&]() -> Result<std::shared_ptr<PrivateArena>> {
    pool::DevicePool* pool = *found;
    auto arena = std::make_shared<PrivateArena>();
    arena->device = pool;
    arena->source = source = source.allocate ? counted_by(*pool, source) : source;
    // Debug mode's blocks are never reused, so there an arena is a heap over whole blocks of the
    // pool.
    if (!source.allocate && pool->options().debug != pool::DebugMode::kOff) {
      source = blocks_of(*pool);
    }
    if (source.allocate) {
      const pool::Options options{.device = pool->device(), .source = pool::Source::kForeign};
      pool = &arena->foreign_pool.emplace(options, arena->foreign_pages.emplace(std::move(source)),
                                          nullptr, pool->fences());
    }
    arena->memory = pool->make_private_arena();
    return arena;
  });
}

// A source is asked for whole pages, as it would be by PyTorch.
Error stop_splitting(PrivateArena& arena) noexcept {
  return catch_host_exhaustion([&] {
    const bool has_source = arena.source.allocate != nullptr;
    if (!arena.whole) {
      arena.whole.emplace(has_source ? arena.source : blocks_of(*arena.device),
                          has_source ? kGranule : pool::kCell, arena.device->fences());
    }
    return Error::Ok;
  });
}

Result<void*> allocate_in(PrivateArena& arena, const ArenaStream& stream, size_t nbytes,
                          size_t alignment) noexcept {
  if (arena.whole) {
    return catch_host_exhaustion([&] { return arena.whole->allocate(nbytes, stream); });
  }
  const Result<void*> block = arena.memory->allocate(nbytes, alignment, name_of(stream));
  return block.ok() ? arena.to_real(*block) : block;
}

void* reuse_in(PrivateArena& arena, const ArenaStream& stream, size_t nbytes,
               size_t alignment) noexcept {
  if (arena.whole) {
    return *catch_host_exhaustion([&] { return Result(arena.whole->reuse(nbytes, stream)); });
  }
  return arena.to_real(arena.memory->reuse(nbytes, alignment, name_of(stream)));
}

Error deallocate_in(PrivateArena& arena, const ArenaStream& stream, void* ptr,
                    size_t nbytes) noexcept {
  const Error error = arena.whole
                          ? arena.whole->deallocate(ptr)
                          : arena.memory->deallocate(arena.to_pools(ptr), nbytes, name_of(stream));
  // Ranks that registered their segments together must choose alike, and collect garbage apart.
  if (arena.source.allocate) {
    arena.memory->forget_order(nbytes, name_of(stream));
  }
  report(error);
  return error;
}

Error release_arena(PrivateArena& arena) noexcept { return arena.memory->release(); }

size_t foreign_bytes(PrivateArena& arena) noexcept {
  if (arena.whole) {
    return arena.whole->bytes();
  }
  return arena.foreign_pool ? arena.foreign_pool->reserved_bytes() : 0;
}

Result<size_t> trim_arena(PrivateArena& arena) noexcept {
  MILLPOND_TRY(arena.whole ? arena.whole->trim() : Error::Ok);
  MILLPOND_TRY(arena.foreign_pool ? arena.foreign_pool->trim() : Error::Ok);
  return foreign_bytes(arena);
}

Result<std::shared_ptr<ArenaCheckpoint>> checkpoint_arena(PrivateArena& arena,
                                                          Span<void* const> blocks) noexcept {
  if (arena.whole) {
    return fail(Error::NotSupported, "a memory pool that does not split has no checkpoints");
  }
  return catch_host_exhaustion([&]() -> Result<std::shared_ptr<ArenaCheckpoint>> {
    std::vector<void*> starts(blocks.begin(), blocks.end());
    for (void*& start : starts) {
      start = arena.to_pools(start);
    }
    Result<pool::PrivateArena::Saved> saved = arena.memory->checkpoint(starts);
    MILLPOND_TRY(saved.error());
    return std::make_shared<ArenaCheckpoint>(ArenaCheckpoint{std::move(*saved)});
  });
}

Error rewind_arena(PrivateArena& arena, const ArenaCheckpoint& checkpoint) noexcept {
  return arena.memory->rewind(checkpoint.saved);
}

Result<std::vector<ArenaSegment>> describe_arena(PrivateArena& arena,
                                                 Span<const ArenaBlock> blocks) noexcept {
  if (arena.whole) {
    return catch_host_exhaustion([&] { return Result(arena.whole->describe(blocks)); });
  }
  return catch_host_exhaustion([&] {
    std::vector<ArenaBlock> own(blocks.begin(), blocks.end());
    for (ArenaBlock& block : own) {
      block.start = arena.to_pools(block.start);
    }
    Result<std::vector<ArenaSegment>> segments =
        arena.memory->describe(own, arena.foreign_pool.has_value());
    for (ArenaSegment& segment : *segments) {
      segment.start = arena.to_real(segment.start);
      for (ArenaBlock& block : segment.blocks) {
        block.start = arena.to_real(block.start);
      }
    }
    return segments;
  });
}

}  // namespace millpond::detail
