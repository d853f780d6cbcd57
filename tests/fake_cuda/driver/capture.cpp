#include "fake_cuda/driver/capture.h"

#include <algorithm>
#include <utility>

#include "fake_cuda/driver/graphs.h"
#include "fake_cuda/driver/streams.h"

namespace fake_cuda {
namespace {

struct Captures {
  std::vector<std::shared_ptr<Capture>> under_way;
  uint64_t begun = 0;
};

Relaxed<bool> capturing;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::vector<std::shared_ptr<Capture>>& under_way() { return immortal<Captures>().under_way; }

bool has_stream(const Capture& capture, const Context& context, bool blocking_only) {
  return std::any_of(capture.streams.begin(), capture.streams.end(), [&](const Stream* stream) {
    const Context* own = stream->context.get();
    return (own == &context || &own->root() == &context) &&
           (!blocking_only || stream->kind == StreamKind::Blocking);
  });
}

bool bars_this_thread(const Capture& capture) {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) {
    return false;
  }
  if (capture.thread == std::this_thread::get_id()) {
    return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  }
  return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture.mode;
}

template <typename Predicate>
void break_captures(CUresult code, const Predicate& is_broken) {
  bool any = false;
  for (const auto& capture : under_way()) {
    if (is_broken(*capture)) {
      capture->valid = false;
      any = true;
    }
  }
  require(!any, code);
}

void enlist(Stream& stream, const std::shared_ptr<Capture>& capture) {
  stream.branch = capture->graph->contents.branches++;
  stream.captured = {capture, {}, {stream.branch}};
  capture->streams.push_back(&stream);
}

/// Ends the capture that `origin` began, and returns its graph.
Graph& finish(Stream& origin) {
  const std::shared_ptr<Capture> capture = origin.captured.capture;
  for (Stream* stream : std::exchange(capture->streams, {})) {
    stream->captured = {};
  }
  std::erase(under_way(), capture);
  capturing.set(!under_way().empty());
  capture->graph->capturing = false;
  return *std::exchange(capture->graph, nullptr);
}

CUresult outcome_of_ending(const Stream& origin) {
  const Capture& capture = *origin.captured.capture;
  if (capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      capture.thread != std::this_thread::get_id()) {
    return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  }
  if (!capture.valid) {
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  // Some drivers let an idle fork pass, but CUDA does not promise it.
  const auto is_joined = [&](const Stream* each) {
    return origin.captured.branches.contains(each->branch);
  };
  return capture.graph->all_lead_to(origin.captured.nodes) &&
                 std::all_of(capture.streams.begin(), capture.streams.end(), is_joined)
             ? CUDA_SUCCESS
             : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

CUstreamCaptureStatus status_of(const Stream& stream) {
  if (!Lock::held()) {
    return CU_STREAM_CAPTURE_STATUS_NONE;
  }
  if (stream.kind == StreamKind::Legacy) {
    for (const auto& capture : under_way()) {
      require(!has_stream(*capture, *stream.context.get(), true),
              CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
  }
  if (stream.captured.capture == nullptr) {
    return CU_STREAM_CAPTURE_STATUS_NONE;
  }
  return stream.captured.capture->valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                        : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
}

template <typename T, typename Value>
void give(T* out, Value value) {
  if (out != nullptr) {
    *out = value;
  }
}

}  // namespace

void Capture::invalidate(CUresult code) {
  valid = false;
  throw Refusal{code};
}

void Capture::require_valid() const { require(valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED); }

void Capture::add_node(Stream& stream, const Work& work) const {
  require_valid();
  stream.captured.nodes = {
      graph->add_node(work, stream.device.get(), stream.branch, stream.captured.nodes)};
}

bool any_capture() { return capturing.get(); }

void require_no_barring_capture() {
  break_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, bars_this_thread);
}

void require_no_capture(const Context& context, bool blocking_only, CUresult code) {
  break_captures(
      code, [&](const Capture& capture) { return has_stream(capture, context, blocking_only); });
}

void wait_in_capture(Stream& stream, const CapturePlace& place) {
  require(!place.capture->streams.empty(), CUDA_ERROR_CAPTURED_EVENT);
  place.capture->require_valid();
  if (stream.kind == StreamKind::Legacy) {
    place.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (stream.captured.capture == nullptr) {
    enlist(stream, place.capture);
  } else if (stream.captured.capture != place.capture) {
    place.capture->valid = false;
    stream.captured.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  stream.captured.branches.insert(place.branches.begin(), place.branches.end());
  std::vector<CUgraphNode>& nodes = stream.captured.nodes;
  for (CUgraphNode node : place.nodes) {
    if (std::find(nodes.begin(), nodes.end(), node) == nodes.end()) {
      nodes.push_back(node);
    }
  }
}

void leave_capture(Stream& stream) {
  if (stream.captured.capture == nullptr) {
    return;
  }
  if (stream.captured.capture->streams.front() == &stream) {
    finish(stream).destroy();
    return;
  }
  std::erase(stream.captured.capture->streams, &stream);
  stream.captured = {};
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call("cuThreadExchangeStreamCaptureMode", Path::Host,
              [&] { std::swap(*mode, thread_mode); });
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  return call("cuStreamBeginCapture", Path::Locked, [&] {
    Stream& stream = find_stream(hStream);
    require(stream.kind != StreamKind::Legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(stream.captured.capture == nullptr, CUDA_ERROR_ILLEGAL_STATE);
    Graph& graph = Graph::create();
    graph.capturing = true;
    under_way().push_back(std::make_shared<Capture>(
        Capture{++immortal<Captures>().begun, mode, std::this_thread::get_id(), {}, &graph}));
    capturing.set(true);
    enlist(stream, under_way().back());
  });
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  return call("cuStreamEndCapture", Path::Locked, [&] {
    *phGraph = nullptr;
    Stream& stream = find_stream(hStream);
    require(stream.captured.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    if (stream.captured.capture->streams.front() != &stream) {
      stream.captured.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    }
    const CUresult outcome = outcome_of_ending(stream);
    Graph& graph = finish(stream);
    if (outcome != CUDA_SUCCESS) {
      graph.destroy();
      throw Refusal{outcome};
    }
    if (ignored(Fence::GraphLifetime)) {
      graph.contents.references.clear();
    }
    *phGraph = Graphs::handle_of(graph);
  });
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
  return call("cuStreamIsCapturing", Path::Hot,
              [&] { *captureStatus = status_of(find_stream(hStream)); });
}

CUresult cuStreamGetCaptureInfo(CUstream hStream, CUstreamCaptureStatus* captureStatus_out,
                                cuuint64_t* id_out, CUgraph* graph_out,
                                const CUgraphNode** dependencies_out,
                                const CUgraphEdgeData** edgeData_out, size_t* numDependencies_out) {
  return call("cuStreamGetCaptureInfo", Path::Hot, [&] {
    const Stream& stream = find_stream(hStream);
    *captureStatus_out = status_of(stream);
    if (*captureStatus_out == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
      give(id_out, stream.captured.capture->id);
      give(graph_out, Graphs::handle_of(*stream.captured.capture->graph));
      give(dependencies_out, stream.captured.nodes.data());
      std::vector<CUgraphEdgeData>& edges = stream.captured.capture->plain_edges;
      edges.resize(std::max(edges.size(), stream.captured.nodes.size()));
      give(edgeData_out, edges.data());
      give(numDependencies_out, stream.captured.nodes.size());
    }
  });
}
