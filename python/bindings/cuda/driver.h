#pragma once

// Python's array protocols order streams, which the library's interface leaves to its callers.
// These are the driver calls that it takes.

#include <cuda.h>
#include <cudaTypedefs.h>
#include <millpond/device.h>

namespace millpond::python {

// Each function, with the version of the signature that is asked of the driver.
#define MILLPOND_PYTHON_DRIVER_FUNCTIONS(X)                          \
  X(get_error_name, cuGetErrorName, 6000)                            \
  X(ctx_push, cuCtxPushCurrent, 4000)                                \
  X(ctx_pop, cuCtxPopCurrent, 4000)                                  \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010) \
  X(stream_get_id, cuStreamGetId, 12000)                             \
  X(stream_is_capturing, cuStreamIsCapturing, 10000)                 \
  X(stream_query, cuStreamQuery, 2000)                               \
  X(stream_synchronize, cuStreamSynchronize, 2000)                   \
  X(pointer_get_attributes, cuPointerGetAttributes, 7000)

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): declares a member.
#define MILLPOND_DECLARE(member, symbol, version) PFN_##symbol##_v##version member = nullptr;
  MILLPOND_PYTHON_DRIVER_FUNCTIONS(MILLPOND_DECLARE)
#undef MILLPOND_DECLARE
};

/// The driver that the library has opened. The first call needs the GIL, and raises if there is
/// none.
const Driver& driver();

/// Raises unless `result` is a success. Needs the GIL.
void check_driver(CUresult result, const char* action);

/// Makes a context current, in the capture mode where no call breaks another stream's capture.
/// If that fails, so do the calls that are made under it.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool pushed_;
  bool relaxed_;
};

}  // namespace millpond::python
