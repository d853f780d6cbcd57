#include "backends/cuda/streams/capture.h"

#include <unordered_set>
#include <vector>

#include "backends/cuda/contexts.h"

namespace millpond::cuda {
namespace {

Error append_dependencies(CUgraphNode node, std::vector<CUgraphNode>& nodes) {
  const auto ask = [&](CUgraphNode* into, CUgraphEdgeData* edges, size_t& count) {
    return check(driver().graph_node_get_dependencies(node, into, edges, &count),
                 "cuGraphNodeGetDependencies");
  };
  size_t count = 0;
  MILLPOND_TRY(ask(nullptr, nullptr, count));
  if (count == 0) {
    return Error::Ok;
  }
  std::vector<CUgraphEdgeData> edges(count);
  nodes.resize(nodes.size() + count);
  return ask(&nodes[nodes.size() - count], edges.data(), count);
}

}  // namespace

Result<CaptureInfo> capture_info(CUstream stream) {
  CaptureInfo info;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphEdgeData* edges = nullptr;
  MILLPOND_TRY(
      check(driver().stream_get_capture_info(stream, &status, &info.id, &info.graph,
                                             &info.dependencies, &edges, &info.dependency_count),
            "cuStreamGetCaptureInfo"));
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return fail(Error::InvalidState, "the stream's capture has failed or ended");
  }
  return info;
}

// Breadth first, so that the usual cost is that of the nodes added since `earlier`.
Result<bool> descends_from(const CaptureInfo& now, const backend::CapturePosition& earlier) {
  std::unordered_set<void*> missing(earlier.begin(), earlier.end());
  std::unordered_set<CUgraphNode> seen;
  std::vector<CUgraphNode> queue(now.dependencies, now.dependencies + now.dependency_count);
  for (size_t next = 0; next < queue.size() && !missing.empty(); ++next) {
    CUgraphNode node = queue[next];
    if (missing.erase(node) == 0 && seen.insert(node).second) {
      MILLPOND_TRY(append_dependencies(node, queue));
    }
  }
  return missing.empty();
}

Error GraphWatch::attach_user_object(CUgraph graph) {
  const Driver& cu = driver();
  auto flag = std::make_unique<Flag>(gone_);
  // Runs on a thread of the driver's, where no CUDA call is allowed.
  const CUhostFn on_release = [](void* pointer) {
    const std::unique_ptr<Flag> owned(static_cast<Flag*>(pointer));
    (*owned)->store(true, std::memory_order_release);
  };
  CUuserObject object = nullptr;
  MILLPOND_TRY(check(
      cu.user_object_create(&object, flag.get(), on_release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
      "cuUserObjectCreate"));
  (void)flag.release();  // NOLINT(bugprone-unused-return-value): the user object owns it now.
  const CUresult result = cu.graph_retain_user_object(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) {
    cu.user_object_release(object, 1);
  }
  return check(result, "cuGraphRetainUserObject");
}

Error GraphWatch::start(CUstream stream) {
  const Result<CaptureInfo> info =
      on_stream(context_, stream, [&] { return capture_info(stream); });
  MILLPOND_TRY(info.error());
  const Locked locked(mutex_);
  CUstream* made = &witness_;
  MILLPOND_TRY(call_safely(context_, "cuStreamCreate", [&](const Driver& cu) {
    return cu.stream_create(made, CU_STREAM_NON_BLOCKING);
  }));
  MILLPOND_TRY(order_streams(context_, stream, witness_));
  // Left unjoined, it could fail the caller's capture, so a passing fault gets a second try.
  if (order_streams(context_, witness_, stream) != Error::Ok) {
    MILLPOND_TRY(order_streams(context_, witness_, stream));
  }
  return in_context(context_,
                    [&] { return relaxed([&] { return attach_user_object(info->graph); }); });
}

bool GraphWatch::is_under_way() {
  const Locked locked(mutex_);
  if (witness_ == nullptr) {
    return false;
  }
  // A failed call leaves the capture counted as under way, until the next look.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (driver().stream_is_capturing(witness_, &status) == CUDA_SUCCESS &&
      status == CU_STREAM_CAPTURE_STATUS_NONE &&
      call_safely(context_, "cuStreamDestroy", [witness = witness_](const Driver& cu) {
        return cu.stream_destroy(witness);
      }) == Error::Ok) {
    witness_ = nullptr;
  }
  return witness_ != nullptr;
}

}  // namespace millpond::cuda
