#pragma once

// The pool lives in a device's primary context, and its callers may be in any other.

#include <cstdint>

#include "backends/cuda/scopes.h"

namespace millpond::cuda {

struct Context {
  enum class Kind : uint8_t {
    /// The thread has none, or it has been destroyed.
    kNone,
    kPrimary,
    /// It has a null stream of its own, and shares the events of the primary context, whose
    /// device-wide event covers it.
    kGreen,
    /// From cuCtxCreate. Nothing of the primary context's covers it, and it may be destroyed
    /// between two calls, so no handle or event of it is kept.
    kCreated,
  };

  Kind kind = Kind::kNone;
  CUcontext handle = nullptr;
  /// That of its device; null if that has not been started.
  CUcontext primary = nullptr;
  /// Never passed on. Unknown for the context that the caller named as its own.
  uint64_t id = 0;

  /// Where its events are made.
  [[nodiscard]] CUcontext root() const { return kind == Kind::kGreen ? primary : handle; }
};

// In these, `own` is the primary context of the device that a call is for. None breaks a capture.

/// The calling thread's.
Result<Context> current_context(CUcontext own) noexcept;

/// A default stream is that of the current context if that is on the device, and otherwise `own`'s.
/// A green stream may be given as one of its primary context.
Result<Context> context_of(CUstream stream, CUcontext own) noexcept;

/// Runs `body` in the context that gives a default stream its meaning; any other stream needs none.
template <typename Body>
auto on_stream(CUcontext own, CUstream stream, Body body) -> decltype(body()) {
  if (!is_default_stream(stream)) {
    return body();
  }
  const Result<Context> context = context_of(stream, own);
  MILLPOND_TRY(context.error());
  return in_context(context->handle, body);
}

/// Lends `body` an event of `context`, which does not outlive the call.
template <typename Body>
Error with_event(CUcontext context, Body body) {
  CUevent event = nullptr;
  MILLPOND_TRY(call_safely(context, "cuEventCreate", [&](const Driver& cu) {
    return cu.event_create(&event, CU_EVENT_DISABLE_TIMING);
  }));
  const Error error = catch_host_exhaustion([&] { return body(event); });
  restore([&] { return driver().event_destroy(event); });
  return error;
}

/// Makes later work on `second` wait for the work now on `first`. In a capture, forks or joins.
Error order_streams(CUcontext own, CUstream first, CUstream second) noexcept;

}  // namespace millpond::cuda
