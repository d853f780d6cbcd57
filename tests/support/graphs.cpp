#include "support/graphs.h"

#include "support/workload.h"

namespace millpond::test {

Graph capture(Stream stream, const std::function<void()>& work, CUstreamCaptureMode mode) {
  EXPECT_CUDA(cu().begin_capture(stream.handle(), mode));
  work();
  CUgraph graph = nullptr;
  EXPECT_CUDA(cu().end_capture(stream.handle(), &graph));
  return Graph(graph);
}

Graph clone(const Graph& graph) {
  CUgraph copy = nullptr;
  EXPECT_CUDA(cu().graph_clone(&copy, graph.get()));
  return Graph(copy);
}

Executable instantiate(const Graph& graph) {
  CUgraphExec executable = nullptr;
  if (graph) {
    EXPECT_CUDA(cu().graph_instantiate(&executable, graph.get(), 0));
  }
  return Executable(executable);
}

void replay(const Executable& graph, Stream stream, int times) {
  ASSERT_NE(graph, nullptr);
  for (int i = 0; i < times; ++i) {
    EXPECT_CUDA(cu().graph_launch(graph.get(), stream.handle()));
  }
}

void use_forked_temporaries(Stream stream, Stream fork) {
  for (const size_t bytes : kSizes) {
    Block shared(stream, bytes);
    shared.fill(stream);
    backend().order(stream, fork);
    for (const Stream branch : {fork, stream, fork, stream}) {
      use_temporary(branch, bytes);
      shared.check(branch);
    }
    backend().order(fork, stream);
    shared.free(stream);
  }
}

void replay_among_bystanders(const Executable& graph, int times) {
  const OwnedStream replays;
  const OwnedStream others;
  EXPECT_OK(trim(device()));
  std::vector<std::vector<Block>> bystanders;
  for (const size_t bytes : kSizes) {
    scribble(others, bytes);
    bystanders.push_back(occupy(others, bytes));
  }
  backend().synchronize(others);
  replay(graph, replays, times);
  backend().synchronize(replays);
  for (const std::vector<Block>& blocks : bystanders) {
    for (const Block& block : blocks) {
      block.check(others);
    }
  }
}

}  // namespace millpond::test
