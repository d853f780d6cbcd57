#include "backends/cuda/streams/relay.h"

namespace millpond::cuda {

// Threads that race each make one, and the losers destroy theirs. So it needs no lock, and a caller
// may hold any.
Result<CUstream> Relay::stream() {
  CUstream known = stream_.load();
  if (known != nullptr) {
    return known;
  }
  CUstream made = nullptr;
  MILLPOND_TRY(call_safely(primary_, "cuStreamCreate", [&](const Driver& cu) {
    return cu.stream_create(&made, CU_STREAM_NON_BLOCKING);
  }));
  if (stream_.compare_exchange_strong(known, made)) {
    return made;
  }
  MILLPOND_TRY(call_safely(primary_, "cuStreamDestroy",
                           [&](const Driver& cu) { return cu.stream_destroy(made); }));
  return known;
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
