#pragma once

#include <functional>
#include <memory>

#include "support/cuda_backend.h"

namespace millpond::test {

struct GraphDeleter {
  void operator()(CUgraph graph) const { EXPECT_CUDA(cu().graph_destroy(graph)); }
  void operator()(CUgraphExec graph) const { EXPECT_CUDA(cu().graph_exec_destroy(graph)); }
};
using Graph = std::unique_ptr<CUgraph_st, GraphDeleter>;
using Executable = std::unique_ptr<CUgraphExec_st, GraphDeleter>;

/// Captures what `work` queues on `stream`. A capture that was broken fails the test.
Graph capture(Stream stream, const std::function<void()>& work,
              CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL);

Graph clone(const Graph& graph);
Executable instantiate(const Graph& graph);

/// Queues launches, and does not wait for them.
void replay(const Executable& graph, Stream stream, int times = 1);

/// Allocates, uses and frees blocks of each size on `stream` and on `fork`, side by side.
void use_forked_temporaries(Stream stream, Stream fork);

/// Trims, fills the pool with other blocks, replays, and checks that they survive.
void replay_among_bystanders(const Executable& graph, int times = 3);

}  // namespace millpond::test
