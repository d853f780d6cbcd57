#include "fake_cuda/driver/graphs.h"

#include <algorithm>

#include "fake_cuda/driver/streams.h"

namespace fake_cuda {
namespace {

struct Node : Object {
  using Handle = CUgraphNode;
  static constexpr std::string_view kKind = "node";
  const Graph* graph = nullptr;
  size_t step = 0;
};
using Nodes = HandleTable<Node>;

struct Executable : Object {
  using Handle = CUgraphExec;
  static constexpr std::string_view kKind = "executable";
  GraphContents contents;
  std::vector<Timeline> branches;
  /// Launches of one executable never overlap.
  Marker last_launch;
};
using Executables = HandleTable<Executable>;

Graph& find_finished_graph(CUgraph handle) {
  Graph& graph = Graphs::find(handle);
  require(!graph.capturing, CUDA_ERROR_ILLEGAL_STATE);
  return graph;
}

/// Each branch gets a queue of its own, so the oracle sees races inside the graph too.
void replay(Executable& executable, Stream& stream) {
  stream.order_against_legacy();
  stream.tail.join(executable.last_launch);
  std::vector<Marker> after_step;
  for (const GraphContents::Step& step : executable.contents.steps) {
    Marker place = step.dependencies.empty() ? stream.tail : Marker{};
    for (const size_t dependency : step.dependencies) {
      place.join(after_step[dependency]);
    }
    submit(step.work, step.device, executable.branches[step.branch], place);
    after_step.push_back(std::move(place));
  }
  for (const Marker& place : after_step) {
    stream.tail.join(place);
  }
  stream.tail.append(stream.timeline, [held_until_run = executable.contents.references] {});
  for (const auto& reference : executable.contents.references) {
    reference->add_launch(stream.tail);
  }
  executable.last_launch = stream.tail;
}

}  // namespace

Graph& Graph::create() {
  Graph& graph = Graphs::create();
  ++live().graphs;
  return graph;
}

void Graph::destroy() {
  for (CUgraphNode node : nodes) {
    Nodes::destroy(Nodes::find(node));
  }
  nodes.clear();
  contents = {};
  Graphs::destroy(*this);
  --live().graphs;
}

CUgraphNode Graph::add_node(const Work& work, int device, size_t branch,
                            const std::vector<CUgraphNode>& dependencies) {
  Node& node = Nodes::create();
  node.graph = this;
  node.step = contents.steps.size();
  contents.steps.push_back({work, device, branch, {}});
  for (CUgraphNode dependency : dependencies) {
    contents.steps.back().dependencies.push_back(Nodes::find(dependency).step);
  }
  return nodes.emplace_back(Nodes::handle_of(node));
}

bool Graph::all_lead_to(const std::vector<CUgraphNode>& ends) const {
  std::vector<bool> reached(contents.steps.size());
  for (CUgraphNode end : ends) {
    reached[Nodes::find(end).step] = true;
  }
  for (size_t step = reached.size(); step-- > 0;) {
    if (!reached[step]) {
      return false;
    }
    for (const size_t dependency : contents.steps[step].dependencies) {
      reached[dependency] = true;
    }
  }
  return true;
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuGraphNodeGetDependencies(CUgraphNode hNode, CUgraphNode* dependencies,
                                    CUgraphEdgeData* edgeData, size_t* numDependencies) {
  return call("cuGraphNodeGetDependencies", Path::Locked, [&] {
    const Node& node = Nodes::find(hNode);
    const std::vector<size_t>& steps = node.graph->contents.steps[node.step].dependencies;
    if (dependencies == nullptr) {
      require(edgeData == nullptr);
      *numDependencies = steps.size();
      return;
    }
    for (size_t i = 0; i < *numDependencies; ++i) {
      dependencies[i] = i < steps.size() ? node.graph->nodes[steps[i]] : nullptr;
      if (edgeData != nullptr) {
        edgeData[i] = {};
      }
    }
    *numDependencies = std::min(*numDependencies, steps.size());
  });
}

CUresult cuGraphClone(CUgraph* phGraphClone, CUgraph originalGraph) {
  return call("cuGraphClone", Path::Locked, [&] {
    const Graph& original = find_finished_graph(originalGraph);
    Graph& clone = Graph::create();
    clone.contents = original.contents;
    *phGraphClone = Graphs::handle_of(clone);
  });
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  return call("cuGraphDestroy", Path::Locked, [&] { find_finished_graph(hGraph).destroy(); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph,
                                     unsigned long long /*flags*/) {
  return call("cuGraphInstantiateWithFlags", Path::Locked, [&] {
    const Graph& graph = find_finished_graph(hGraph);
    Executable& executable = Executables::create();
    executable.contents = graph.contents;
    executable.branches.resize(graph.contents.branches);
    std::generate(executable.branches.begin(), executable.branches.end(), new_timeline);
    executable.last_launch = {};
    *phGraphExec = Executables::handle_of(executable);
    ++live().graphs;
  });
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  return call("cuGraphLaunch", Path::Locked, [&] {
    Stream& stream = find_stream(hStream);
    if (stream.captured.capture != nullptr) {
      stream.captured.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    replay(Executables::find(hGraphExec), stream);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  return call("cuGraphExecDestroy", Path::Locked, [&] {
    Executable& executable = Executables::find(hGraphExec);
    executable.contents = {};
    Executables::destroy(executable);
    --live().graphs;
  });
}
