#pragma once

#include <atomic>
#include <memory>

#include "backend/fences.h"
#include "backends/cuda/driver.h"
#include "core/locks.h"

namespace millpond::cuda {

/// The capture that a stream is in, as it stands.
struct CaptureInfo {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  const CUgraphNode* dependencies = nullptr;
  size_t dependency_count = 0;
};

Result<CaptureInfo> capture_info(CUstream stream);

/// Whether every node of `earlier` is one of the stream's dependencies or an ancestor of one.
Result<bool> descends_from(const CaptureInfo& now, const backend::CapturePosition& earlier);

/// Learns when a capture ends and when its graphs are gone, without keeping the caller's stream.
///
/// For the first it forks a stream of its own into the capture. That stream has no work and is
/// joined again at once, but shows the capture's status until its end. For the second the graph
/// holds a user object, which CUDA passes on to clones and executables.
class GraphWatch final : public backend::CaptureWatch {
 public:
  explicit GraphWatch(CUcontext context) : context_(context) {}

  Error start(CUstream stream);

  bool is_under_way() override;
  [[nodiscard]] bool graphs_are_gone() const override {
    return gone_->load(std::memory_order_acquire);
  }

 private:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  Error attach_user_object(CUgraph graph);

  CUcontext context_;
  Mutex mutex_{LockRank::kLastMutex};
  CUstream witness_ MILLPOND_GUARDED_BY(mutex_) = nullptr;
  Flag gone_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace millpond::cuda
