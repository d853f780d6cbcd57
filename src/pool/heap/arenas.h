#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "pool/heap/arena.h"

namespace millpond::pool {

/// The arenas of a heap, and which capture each serves. Calls may throw std::bad_alloc.
class Arenas {
 public:
  Arenas(StreamCaches& caches, Fences& fences) : caches_(caches), fences_(fences) {}

  /// An arena that lasts at least until it is closed.
  std::shared_ptr<Arena> open() DEVICE_LOCKED;

  /// Serves the stream's capture from `arena`.
  Error attach(const std::shared_ptr<Arena>& arena, StreamHandle stream) DEVICE_LOCKED;

  /// The site of a capturing stream; a capture not seen before gets an arena of its own.
  Result<ArenaSite> enter(StreamHandle stream, uintptr_t key) DEVICE_LOCKED;

  /// Gives back the memory of the arenas that nothing refers to any more.
  void release_unused() DEVICE_LOCKED;

 private:
  std::shared_ptr<Arena> make() DEVICE_LOCKED;
  Error add_capture(const std::shared_ptr<Arena>& arena, StreamHandle stream,
                    uint64_t id) DEVICE_LOCKED;

  StreamCaches& caches_;
  Fences& fences_;
  std::vector<std::shared_ptr<Arena>> arenas_ DEVICE_GUARDED;
  std::unordered_map<uint64_t, std::shared_ptr<Arena>> by_capture_ DEVICE_GUARDED;
};

}  // namespace millpond::pool
