#include "backends/cuda/contexts.h"

namespace millpond::cuda {
namespace {

using Kind = Context::Kind;

Context as_primary(CUcontext handle) { return {Kind::kPrimary, handle, handle}; }

// Null if it has not been started: that would take memory on its device.
Result<CUcontext> primary_of_current_device() {
  const Driver& cu = driver();
  CUdevice device = 0;
  unsigned flags = 0;
  int active = 0;
  CUcontext primary = nullptr;
  MILLPOND_TRY(check(cu.ctx_get_device(&device), "cuCtxGetDevice"));
  MILLPOND_TRY(
      check(cu.primary_ctx_get_state(device, &flags, &active), "cuDevicePrimaryCtxGetState"));
  if (active != 0) {
    MILLPOND_TRY(check(cu.primary_ctx_retain(&primary, device), "cuDevicePrimaryCtxRetain"));
    restore([&] { return cu.primary_ctx_release(device); });
  }
  return primary;
}

// Asking a legacy stream for its context breaks the capture of a blocking stream, which shows in
// its status first. A green context's null stream has no such tie.
Result<bool> is_current_green() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().stream_is_capturing(CU_STREAM_LEGACY, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    return false;
  }
  MILLPOND_TRY(check(result, "cuStreamIsCapturing"));
  CUcontext root = nullptr;
  CUgreenCtx green = nullptr;
  MILLPOND_TRY(check(driver().stream_get_ctx(CU_STREAM_LEGACY, &root, &green), "cuStreamGetCtx"));
  return green != nullptr;
}

// `handle` is current.
Result<Context> classify(CUcontext handle) {
  unsigned long long id = 0;
  const CUresult result = driver().ctx_get_id(nullptr, &id);
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT) {
    return Context{};
  }
  MILLPOND_TRY(check(result, "cuCtxGetId"));
  thread_local Context last;
  if (last.handle == handle && last.id == id && last.primary != nullptr) {
    return last;
  }
  const Result<CUcontext> primary = relaxed(primary_of_current_device);
  MILLPOND_TRY(primary.error());
  Kind kind = Kind::kPrimary;
  if (handle != *primary) {
    const Result<bool> green = is_current_green();
    MILLPOND_TRY(green.error());
    kind = *green ? Kind::kGreen : Kind::kCreated;
  }
  return last = {kind, handle, *primary, id};
}

}  // namespace

Result<Context> current_context(CUcontext own) noexcept {
  CUcontext handle = nullptr;
  const CUresult result = driver().ctx_get_current(&handle);
  // A free may come from a host function, or after the driver has shut down.
  if (result != CUDA_ERROR_NOT_PERMITTED && result != CUDA_ERROR_DEINITIALIZED) {
    MILLPOND_TRY(check(result, "cuCtxGetCurrent"));
  }
  if (result != CUDA_SUCCESS || handle == nullptr) {
    return Context{};
  }
  return handle == own ? as_primary(own) : classify(handle);
}

Result<Context> context_of(CUstream stream, CUcontext own) noexcept {
  if (is_default_stream(stream)) {
    const Result<Context> current = current_context(own);
    // A green context has no per-thread stream.
    const bool has_it = current->kind != Kind::kGreen || stream == CU_STREAM_LEGACY;
    return !current.ok() || (current->primary == own && has_it) ? current : as_primary(own);
  }
  CUcontext root = nullptr;
  CUgreenCtx green = nullptr;
  MILLPOND_TRY(check(driver().stream_get_ctx(stream, &root, &green), "cuStreamGetCtx"));
  if (root == own || green != nullptr) {
    return as_primary(root);
  }
  return in_context(root, [&] { return classify(root); });
}

Error order_streams(CUcontext own, CUstream first, CUstream second) noexcept {
  const Result<Context> context = context_of(first, own);
  MILLPOND_TRY(context.error());
  return with_event(context->root(), [&](CUevent event) {
    MILLPOND_TRY(on_stream(
        own, first, [&] { return check(driver().event_record(event, first), "cuEventRecord"); }));
    return on_stream(own, second, [&] {
      return check(driver().stream_wait_event(second, event, 0), "cuStreamWaitEvent");
    });
  });
}

}  // namespace millpond::cuda
