#include <millpond/log.h>

#include "c_api/conversions.h"
#include "core/locks.h"

using namespace millpond;
using namespace millpond::c_api;

static_assert(to_c(Error::Ok) == MILLPOND_OK);
static_assert(to_c(Error::Internal) == MILLPOND_ERROR_INTERNAL);
static_assert(to_c(Error::InvalidState) == MILLPOND_ERROR_INVALID_STATE);
static_assert(to_c(Error::NotSupported) == MILLPOND_ERROR_NOT_SUPPORTED);
static_assert(to_c(Error::InvalidArgument) == MILLPOND_ERROR_INVALID_ARGUMENT);
static_assert(to_c(Error::NotFound) == MILLPOND_ERROR_NOT_FOUND);
static_assert(to_c(Error::MemoryAllocationFailed) == MILLPOND_ERROR_MEMORY_ALLOCATION_FAILED);

namespace {

struct Listener {
  millpond_log_handler_t handler = nullptr;
  void* context = nullptr;
};
constinit SpinLock listener_lock{LockRank::kLogListener};
/// Never cleared, as a thread may be on its way to `forward` when the default is restored.
constinit Listener listener MILLPOND_GUARDED_BY(listener_lock);

Listener current_listener() {
  const Locked locked(listener_lock);
  return listener;
}

void forward(Error error, const char* message, void* /*context*/) {
  const Listener current = current_listener();
  current.handler(to_c(error), message, current.context);
}

}  // namespace

const char* millpond_error_to_string(millpond_error_t error) noexcept {
  return to_string(static_cast<Error>(error));
}

const char* millpond_last_error_message() noexcept { return last_error_message(); }

int millpond_last_driver_error() noexcept { return last_driver_error(); }

void millpond_set_log_handler(millpond_log_handler_t handler, void* context) noexcept {
  const Locked locked(listener_lock);
  if (handler != nullptr) {
    listener = {handler, context};
  }
  set_log_handler(handler != nullptr ? &forward : nullptr);
}
