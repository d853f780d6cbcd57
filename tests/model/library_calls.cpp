#include "model/library_calls.h"

#include <millpond/log.h>

#include <cstdio>

#include "model/failing_heap.h"

namespace millpond::model {
namespace {

uint64_t host_waits() {
  return fake_cuda::call_count("cuEventSynchronize") + fake_cuda::call_count("cuStreamSynchronize");
}

/// What a call must leave as it found it.
struct ThreadState {
  static ThreadState now() {
    ThreadState state;
    // Before the library has started the driver there is nothing to read.
    if (cuCtxGetCurrent(&state.context) == CUDA_SUCCESS) {
      must(cuThreadExchangeStreamCaptureMode(&state.mode));
      CUstreamCaptureMode same = state.mode;
      must(cuThreadExchangeStreamCaptureMode(&same));
    }
    return state;
  }

  friend bool operator==(const ThreadState&, const ThreadState&) = default;

  CUcontext context = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

}  // namespace

void require(bool condition, const char* promise, const char* detail) {
  if (!condition) {
    throw Failure{std::string("not so: ") + promise + ". " + detail};
  }
}

void must(CUresult result) {
  if (result != CUDA_SUCCESS) {
    throw Failure{"a legal driver call gave error " + std::to_string(result)};
  }
}

LibraryCalls::LibraryCalls(fake_cuda::Fence ignored) : ignored_(ignored) {
  const LogHandler note = [](Error /*error*/, const char* message, void* context) {
    auto& self = *static_cast<LibraryCalls*>(context);
    ++self.reports_;
    std::snprintf(self.last_report_.data(), self.last_report_.size(), "%s", message);
  };
  set_log_handler(note, this);
}

LibraryCalls::~LibraryCalls() { set_log_handler(nullptr); }

bool LibraryCalls::run_with_fault(const std::function<void()>& body) {
  const char* struck = nullptr;
  if (planned_.kind == Fault::Kind::DriverCall) {
    const uint64_t before = fake_cuda::call_count();
    fake_cuda::fail_call(planned_.nth, planned_.code);
    body();
    fake_cuda::fail_call(0, CUDA_SUCCESS);
    planned_.nth -= fake_cuda::call_count() - before;
    struck = fake_cuda::failed_call();
  } else if (planned_.kind == Fault::Kind::HostAllocation) {
    fail_host_allocation(planned_.nth);
    body();
    planned_.nth = fail_host_allocation(0);
    struck = planned_.nth == 0 ? "operator new" : nullptr;
  } else {
    body();
  }
  if (struck != nullptr) {
    struck_ = struck;
    planned_ = {};
  }
  return struck != nullptr;
}

LibraryCalls::Outcome LibraryCalls::call(MayBlock may_block, const std::function<void()>& body) {
  const ThreadState state = ThreadState::now();
  const uint64_t waits = host_waits();
  reports_ = 0;

  fake_cuda::ignore(ignored_);
  const bool faulted = run_with_fault(body);
  // A graph's lifetime is settled by the model's calls; every other fence must hold for those.
  fake_cuda::ignore(ignored_ == fake_cuda::Fence::GraphLifetime ? ignored_
                                                                : fake_cuda::Fence::None);

  require(state == ThreadState::now(), "a call keeps the thread's context and capture mode");
  require(may_block == MayBlock::Yes || faulted || host_waits() == waits,
          "the call does not block");
  return {faulted, reports_};
}

}  // namespace millpond::model
