#include "bindings/cuda/driver.h"

#include <string>

#include "bindings/errors.h"

namespace millpond::python {

const Driver& driver() {
  // Not a guarded static: raising runs Python code, and a thread at the guard would hold the GIL.
  static constinit const Driver* table = nullptr;
  if (table == nullptr) {
    table = unwrap(detail::open_cuda_driver());
  }
  return *table;
}

void check_driver(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) {
    return;
  }
  const char* name = nullptr;
  driver().get_error_name(result, &name);
  const bool of_capture = result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
                          result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  raise_error(
      of_capture ? Error::InvalidState : Error::Internal,
      std::string(action) + (of_capture ? " is not possible during capture: " : " failed: ") +
          (name != nullptr ? name : "an unknown error") + " (" + std::to_string(result) + ")",
      result);
}

ContextScope::ContextScope(CUcontext context)
    : pushed_(driver().ctx_push(context) == CUDA_SUCCESS),
      relaxed_(driver().exchange_capture_mode(&mode_) == CUDA_SUCCESS) {}

ContextScope::~ContextScope() {
  if (relaxed_) {
    driver().exchange_capture_mode(&mode_);
  }
  if (CUcontext popped = nullptr; pushed_) {
    driver().ctx_pop(&popped);
  }
}

}  // namespace millpond::python
