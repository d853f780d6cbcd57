#pragma once

// Stream capture and what breaks it. All but `any_capture` is under the driver's lock.

#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "fake_cuda/driver/calls.h"

namespace fake_cuda {

struct Context;
struct Graph;
struct Stream;
struct Work;

struct Capture {
  /// Breaks the capture and refuses with `code`.
  [[noreturn]] void invalidate(CUresult code);
  void require_valid() const;
  void add_node(Stream& stream, const Work& work) const;

  uint64_t id = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread;
  /// The origin is first. Empty once the capture has ended.
  std::vector<Stream*> streams;
  Graph* graph = nullptr;
  bool valid = true;
  /// Zeroes for cuStreamGetCaptureInfo to point at.
  std::vector<CUgraphEdgeData> plain_edges{};
};

/// A point in a capture: the nodes that the next one would depend on.
struct CapturePlace {
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> nodes;
  /// The branches that have been joined into it, with or without work.
  std::set<size_t> branches;
};

bool any_capture();

/// For calls that are unsafe under capture: refuses, and breaks the captures that bar this thread.
void require_no_barring_capture();

/// Refuses, and breaks every capture that has a stream (or a blocking one) of the context.
void require_no_capture(const Context& context, bool blocking_only, CUresult code);

/// A wait on a captured event, which forks or joins.
void wait_in_capture(Stream& stream, const CapturePlace& place);

/// For a stream that is being destroyed.
void leave_capture(Stream& stream);

}  // namespace fake_cuda
