#include "backends/cuda/memory/pinned_backup.h"

#include <array>

#include "backends/cuda/memory/pinned.h"
#include "backends/cuda/scopes.h"
#include "backends/pools.h"

namespace millpond::cuda {
namespace {

/// Its stream and events are never destroyed, as a tag keeps its queue for good.
class StreamQueue final : public backend::CopyQueue {
 public:
  explicit StreamQueue(CUcontext context) : context_(context) {}

  Error add(Address to, Address from, size_t size) override {
    if (stream_ == nullptr) {
      MILLPOND_TRY(call_safely(context_, "cuStreamCreate", [&](const Driver& cu) {
        return cu.stream_create(&stream_, CU_STREAM_NON_BLOCKING);
      }));
    }
    return call_safely(context_, "cuMemcpyAsync",
                       [&](const Driver& cu) { return cu.memcpy_async(to, from, size, stream_); });
  }
  Error wait() override {
    return stream_ == nullptr ? Error::Ok : relaxed([&] { return synchronize(stream_); });
  }
  Error set_mark(size_t mark) override {
    if (marks_[mark] == nullptr) {
      MILLPOND_TRY(call_safely(context_, "cuEventCreate", [&](const Driver& cu) {
        return cu.event_create(&marks_[mark], CU_EVENT_DISABLE_TIMING);
      }));
    }
    return call_safely(context_, "cuEventRecord",
                       [&](const Driver& cu) { return cu.event_record(marks_[mark], stream_); });
  }
  Error wait_for_mark(size_t mark) override {
    return relaxed(
        [&] { return check(driver().event_synchronize(marks_[mark]), "cuEventSynchronize"); });
  }

 private:
  CUcontext context_;
  CUstream stream_ = nullptr;
  std::array<CUevent, kMarks> marks_{};
};

}  // namespace

Result<Address> PinnedBackup::allocate(size_t size) {
  // In the context, so that starting the pinned pool makes none on another device.
  const Result<pool::DevicePool*> pinned = in_context(context_, [] { return pinned_pool(); });
  MILLPOND_TRY(pinned.error());
  const Result<void*> block = (*pinned)->allocate(size, kMinAlignment);
  MILLPOND_TRY(block.error());
  return to_address(*block);
}

void PinnedBackup::deallocate(Range range) {
  report(backends::free_pinned(DeviceType::CUDA, to_pointer(range.start)));
}

std::unique_ptr<backend::CopyQueue> PinnedBackup::make_queue() {
  return std::make_unique<StreamQueue>(context_);
}

}  // namespace millpond::cuda
