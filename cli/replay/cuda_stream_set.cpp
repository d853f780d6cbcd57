#include <millpond/detail/cuda_driver.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/command_error.h"
#include "cli/replay/stream_set.h"

namespace millpond::cli {
namespace {

class CudaStreamSet final : public StreamSet {
 public:
  CudaStreamSet() = default;
  CudaStreamSet(const CudaStreamSet&) = delete;
  CudaStreamSet& operator=(const CudaStreamSet&) = delete;

  ~CudaStreamSet() override {
    for (CUstream stream : streams_) {
      driver_.stream_synchronize(stream);
      driver_.stream_destroy(stream);
    }
    if (event_ != nullptr) {
      driver_.event_destroy(event_);
    }
    if (CUcontext popped = nullptr; context_pushed_) {
      driver_.ctx_pop(&popped);
    }
  }

  // Apart from the constructor, so that the destructor undoes a start that fails half-way.
  void start(DeviceIndex index, size_t count) {
    CUdevice device = 0;
    CUcontext context = nullptr;
    check(driver_.device_get(&device, index), "cuDeviceGet");
    check(driver_.primary_ctx_retain(&context, device), "cuDevicePrimaryCtxRetain");
    check(driver_.ctx_push(context), "cuCtxPushCurrent");
    context_pushed_ = true;
    check(driver_.event_create(&event_, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
    while (streams_.size() < count) {
      CUstream stream = nullptr;
      check(driver_.stream_create(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
      streams_.push_back(stream);
    }
  }

  Stream at(size_t index) override { return streams_[index]; }

  // One event is enough: recording it again does not affect the waits already queued.
  void order(size_t first, size_t second) override {
    check(driver_.event_record(event_, streams_[first]), "cuEventRecord");
    check(driver_.stream_wait_event(streams_[second], event_, 0), "cuStreamWaitEvent");
  }

  void synchronize() override {
    for (CUstream stream : streams_) {
      check(driver_.stream_synchronize(stream), "cuStreamSynchronize");
    }
  }

 private:
  void check(CUresult result, const char* call) const {
    if (result != CUDA_SUCCESS) {
      const char* name = nullptr;
      driver_.get_error_name(result, &name);
      throw CommandError(
          ExitStatus::CannotBeDone,
          std::string(call) + " failed with " + (name != nullptr ? name : "an unknown code"));
    }
  }

  const detail::CudaDriver& driver_ = *require(detail::open_cuda_driver());
  bool context_pushed_ = false;
  CUevent event_ = nullptr;
  std::vector<CUstream> streams_;
};

}  // namespace

std::unique_ptr<StreamSet> StreamSet::create_cuda(DeviceIndex index, size_t count) {
  auto streams = std::make_unique<CudaStreamSet>();
  streams->start(index, count);
  return streams;
}

}  // namespace millpond::cli
