#pragma once

// Python's array protocols order streams, which the library's interface leaves to its callers.
// These help with the driver calls that it takes.

#include <millpond/detail/cuda_driver.h>

namespace millpond::python {

using Driver = detail::CudaDriver;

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
