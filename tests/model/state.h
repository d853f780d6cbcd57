#pragma once

// What a user's program must remember in order to stay legal.

#include <millpond/millpond.h>

#include <memory>
#include <vector>

#include "fake_cuda/fake_cuda.h"

namespace millpond::model {

struct Capture;

struct Queue {
  /// Unlike the handle, never reused.
  size_t serial = 0;
  CUstream handle = nullptr;
  int device = 0;
  /// It orders against the legacy stream.
  bool blocking = false;
  std::vector<BoundStream> bindings;
  Capture* capture = nullptr;
};

/// A point on a stream. Its event lets others wait for exactly that, even once the stream is gone.
struct Use {
  size_t serial = 0;
  std::shared_ptr<CUevent_st> event;
};

/// The uses of a block, either outside capture or within one.
struct Uses {
  /// What a read must wait for: the last write, or the allocation.
  std::vector<Use> before_read;
  /// What a write must wait for.
  std::vector<Use> before_write;
  /// What a stream-ordered free must wait for; declared uses are the pool's business.
  std::vector<Use> before_free;
};

struct Block {
  static constexpr int kPinned = -1;

  [[nodiscard]] fake_cuda::Range range() const { return {data, bytes}; }

  size_t serial = 0;
  void* data = nullptr;
  size_t bytes = 0;
  int device = 0;
  bool live = true;
  /// Aligned beyond the default, or allocated in a capture: it may be rounded to whole cells.
  bool coarse = false;
  std::vector<fake_cuda::Extent> extents;
  Uses outside;
  /// The capture under way that has touched the block, and its uses there.
  Capture* capture = nullptr;
  Uses captured;
};
using BlockRef = std::shared_ptr<Block>;

/// Graphs that may share bytes, and so never run together: those of one capture, or of one arena.
struct Family {
  /// Every block that any of them touches, freed ones too.
  std::vector<BlockRef> blocks;
  std::vector<Use> last_launch;
  bool on_arena = false;
};

struct Arena {
  GraphArena handle;
  int device = 0;
  std::shared_ptr<Family> family = std::make_shared<Family>();
};

struct Capture {
  /// The origin is first.
  std::vector<Queue*> queues;
  std::shared_ptr<Family> family = std::make_shared<Family>();
};

/// Either part may have been destroyed.
struct Graph {
  CUgraph source = nullptr;
  CUgraphExec executable = nullptr;
  int device = 0;
  std::shared_ptr<Family> family;
};

}  // namespace millpond::model
