#include <millpond/detail/arena_calls.h>

#include <optional>

#include "runtime/built_in.h"

namespace millpond::detail {
namespace {

using backend::Pages;

/// A foreign source as a pool's source of plain segments. Only a refusal shows how much it has.
class ForeignPages final : public Pages {
 public:
  explicit ForeignPages(ForeignSource source) : source_(std::move(source)) {}

  [[nodiscard]] size_t total_bytes() const override { return pool::kMaxBlock; }
  size_t free_bytes() override { return pool::kMaxBlock; }
  Result<Address> allocate_segment(size_t size) override {
    void* start = source_.allocate(size);
    return start != nullptr
               ? Result(to_address(start))
               : fail(Error::MemoryAllocationFailed, "the source refused %zu bytes", size);
  }
  Error free_segment(Range segment) override {
    return source_.deallocate(to_pointer(segment.start))
               ? Error::Ok
               : fail(Error::Internal, "the memory pool's own allocator failed to free a segment");
  }
  // A foreign pool has no debug mode.
  Error fill(Range /*range*/, uint8_t /*value*/) override { return Error::NotSupported; }
  Error read(Range /*range*/, uint8_t* /*destination*/) override { return Error::NotSupported; }

 private:
  ForeignSource source_;
};

pool::Arena::StreamName name_of(const ArenaStream& stream) {
  return {.handle = to_address(stream.handle), .id = stream.id, .is_captured = stream.captured};
}

// Debug mode's blocks are never reused, so there an arena is a heap over whole blocks of the pool.
ForeignSource blocks_of(pool::DevicePool& pool) {
  return {[&pool](size_t size) { return *pool.allocate(size, pool::kCell); },
          [&pool](void* start) { return pool.deallocate(start) == Error::Ok; }};
}

}  // namespace

struct PrivateArena {
  ~PrivateArena() {
    if (memory != nullptr) {
      report(memory->release());
    }
  }

  std::optional<ForeignPages> foreign_pages;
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

Result<void*> allocate_in(PrivateArena& arena, const ArenaStream& stream, size_t nbytes,
                          size_t alignment) noexcept {
  return arena.memory->allocate(nbytes, alignment, name_of(stream));
}

void* reuse_in(PrivateArena& arena, const ArenaStream& stream, size_t nbytes,
               size_t alignment) noexcept {
  return arena.memory->reuse(nbytes, alignment, name_of(stream));
}

Error deallocate_in(PrivateArena& arena, CUstream_st* stream, void* ptr) noexcept {
  const Error error = arena.memory->deallocate(ptr, stream);
  report(error);
  return error;
}

Error release_arena(PrivateArena& arena) noexcept { return arena.memory->release(); }

size_t foreign_bytes(PrivateArena& arena) noexcept {
  return arena.foreign_pool ? arena.foreign_pool->reserved_bytes() : 0;
}

Result<size_t> trim_arena(PrivateArena& arena) noexcept {
  MILLPOND_TRY(arena.foreign_pool ? arena.foreign_pool->trim() : Error::Ok);
  return foreign_bytes(arena);
}

Result<std::shared_ptr<ArenaCheckpoint>> checkpoint_arena(PrivateArena& arena,
                                                          Span<void* const> blocks) noexcept {
  Result<pool::PrivateArena::Saved> saved = arena.memory->checkpoint(blocks);
  MILLPOND_TRY(saved.error());
  return catch_host_exhaustion([&] {
    return Result(std::make_shared<ArenaCheckpoint>(ArenaCheckpoint{std::move(*saved)}));
  });
}

Error rewind_arena(PrivateArena& arena, const ArenaCheckpoint& checkpoint) noexcept {
  return arena.memory->rewind(checkpoint.saved);
}

Result<std::vector<ArenaSegment>> describe_arena(PrivateArena& arena) noexcept {
  return arena.memory->describe(arena.foreign_pool.has_value());
}

}  // namespace millpond::detail
