#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "pool/hold.h"
#include "pool/state.h"

namespace millpond::pool {

/// Where a call on a capturing stream is served.
struct CaptureSite {
  std::shared_ptr<Arena> arena;
  uint64_t capture = 0;
  /// The blocks that were freed on this stream in this capture.
  Lane* lane = nullptr;
};

/// The arenas of a pool's captures. Bytes that a capture has touched stay in its arena until every
/// graph made from it is gone. The pool's mutex guards it; calls may throw std::bad_alloc.
class Graphs {
 public:
  explicit Graphs(State& state) : state_(state) {}

  /// An arena that lasts while it is `open` or has a graph.
  Result<std::shared_ptr<Arena>> make_arena();

  /// Serves the stream's capture from `arena`.
  Error attach(const std::shared_ptr<Arena>& arena, StreamHandle stream);

  /// The site of a capturing stream; a capture not seen before gets an arena of its own.
  Result<CaptureSite> enter(StreamHandle stream, uintptr_t key);

  /// Gives back the memory of the arenas that nothing refers to any more.
  void release_unused();

 private:
  Error add_capture(const std::shared_ptr<Arena>& arena, StreamHandle stream, uint64_t id);
  Result<Lane*> branch_lane(Arena& arena, StreamHandle stream, uintptr_t key);
  void empty_branches_into(Arena& arena, Lane& target);
  void dissolve(Lane*& lane, Lane& target);

  State& state_;
  std::vector<std::shared_ptr<Arena>> arenas_;
  std::unordered_map<uint64_t, std::shared_ptr<Arena>> by_capture_;
};

}  // namespace millpond::pool
