#pragma once

#include <memory>
#include <vector>

#include "fake_cuda/driver/handle_table.h"
#include "fake_cuda/driver/oracle.h"
#include "fake_cuda/driver/user_objects.h"

namespace fake_cuda {

/// What a clone or an executable copies from a graph.
struct GraphContents {
  struct Step {
    Work work;
    int device = 0;
    /// The captured stream. The steps of one branch depend on each other in order.
    size_t branch = 0;
    /// Earlier steps.
    std::vector<size_t> dependencies;
  };

  std::vector<Step> steps;
  size_t branches = 0;
  std::vector<std::shared_ptr<GraphReference>> references;
};

struct Graph : Object {
  using Handle = CUgraph;
  static constexpr std::string_view kKind = "graph template";

  static Graph& create();
  void destroy();

  CUgraphNode add_node(const Work& work, int device, size_t branch,
                       const std::vector<CUgraphNode>& dependencies);

  /// Whether every node is one of `ends`, or comes before one.
  [[nodiscard]] bool all_lead_to(const std::vector<CUgraphNode>& ends) const;

  GraphContents contents;
  /// The handle of each step. A clone has none.
  std::vector<CUgraphNode> nodes;
  bool capturing = false;
};
using Graphs = HandleTable<Graph>;

}  // namespace fake_cuda
