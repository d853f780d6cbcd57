#include "backends/cuda/streams/relay.h"

namespace millpond::cuda {

Result<CUstream> Relay::stream() {
  const std::lock_guard guard(mutex_);
  if (stream_ == nullptr) {
    MILLPOND_TRY(call_safely(primary_, "cuStreamCreate", [&](const Driver& cu) {
      return cu.stream_create(&stream_, CU_STREAM_NON_BLOCKING);
    }));
  }
  return stream_;
}

Error Relay::record(CUevent event, CUstream stream) {
  const Result<CUstream> own = this->stream();
  MILLPOND_TRY(own.error());
  MILLPOND_TRY(order_streams(primary_, stream, *own));
  return check(driver().event_record(event, *own), "cuEventRecord");
}

Error Relay::follow(CUcontext context) {
  const Result<CUstream> own = stream();
  MILLPOND_TRY(own.error());
  return with_event(context, [&](CUevent event) {
    MILLPOND_TRY(check(driver().ctx_record_event(context, event), "cuCtxRecordEvent"));
    return check(driver().stream_wait_event(*own, event, 0), "cuStreamWaitEvent");
  });
}

}  // namespace millpond::cuda
