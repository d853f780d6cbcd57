#pragma once

#include "backends/cuda/driver.h"
#include "core/failure.h"

namespace millpond::cuda {

inline bool is_default_stream(CUstream stream) {
  return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/// Undoes a change to the calling thread. Nothing else could repair it, so a failure is tried
/// again.
template <typename Undo>
void restore(Undo undo) {
  if (undo() != CUDA_SUCCESS) {
    undo();
  }
}

/// Runs `body`, which returns an Error or a Result, with `context` current.
template <typename Body>
auto in_context(CUcontext context, Body body) -> decltype(body()) {
  const Driver& cu = driver();
  CUcontext current = nullptr;
  MILLPOND_TRY(check(cu.ctx_get_current(&current), "cuCtxGetCurrent"));
  if (current == context) {
    return body();
  }
  MILLPOND_TRY(check(cu.ctx_push(context), "cuCtxPushCurrent"));
  struct Pop {
    ~Pop() {
      CUcontext popped = nullptr;
      restore([&] { return driver().ctx_pop(&popped); });
    }
  } const pop;
  return body();
}

/// Runs `body` in relaxed capture mode, where calls that a capture elsewhere would bar, and be
/// broken by, are allowed.
template <typename Body>
auto relaxed(Body body) -> decltype(body()) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  MILLPOND_TRY(check(driver().exchange_capture_mode(&mode), "cuThreadExchangeStreamCaptureMode"));
  struct Reset {
    CUstreamCaptureMode& mode;
    ~Reset() {
      restore([&] { return driver().exchange_capture_mode(&mode); });
    }
  } const reset{mode};
  return body();
}

/// One driver call in `context` and in relaxed mode.
template <typename Call>
Error call_safely(CUcontext context, const char* name, Call call) {
  return in_context(context, [&] { return relaxed([&] { return check(call(driver()), name); }); });
}

inline Error synchronize(CUstream stream) {
  return check(driver().stream_synchronize(stream), "cuStreamSynchronize");
}

/// Fails, and breaks nothing, if using the stream now would touch a capture.
inline Error require_no_capture(CUstream stream, const char* action) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().stream_is_capturing(stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
      (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE)) {
    return fail_in_driver(Error::InvalidState, result, "%s is not possible during capture", action);
  }
  return check(result, "cuStreamIsCapturing");
}

}  // namespace millpond::cuda
