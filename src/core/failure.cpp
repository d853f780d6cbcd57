#include "core/failure.h"

#include <millpond/log.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "core/locks.h"
#include "core/quiet_writes.h"

namespace millpond {
namespace {

// Trivially destructible, so that it is still there for the destructors of static objects.
struct LastFailure {
  std::array<char, 1024> message;
  Error error;
  int driver_code;
};
thread_local LastFailure last_failure;

void remember(Error error, int driver_code, const char* format, va_list arguments) {
  LastFailure next{{}, error, driver_code};
  // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): both callers start the list.
  std::vsnprintf(next.message.data(), next.message.size(), format, arguments);
  last_failure = next;
}

struct LogSink {
  LogHandler handler = nullptr;
  void* context = nullptr;
};
constinit SpinLock sink_lock{LockRank::kLastSpinLock};
constinit LogSink sink MILLPOND_GUARDED_BY(sink_lock);

LogSink current_sink() {
  const Locked locked(sink_lock);
  return sink;
}

}  // namespace

Error fail(Error error, const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  remember(error, 0, format, arguments);
  va_end(arguments);
  return error;
}

Error fail_in_driver(Error error, int driver_code, const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  remember(error, driver_code, format, arguments);
  va_end(arguments);
  return error;
}

void log_last_failure(Error error) noexcept {
  const LogSink current = current_sink();
  if (current.handler != nullptr) {
    current.handler(error, last_error_message(), current.context);
  } else {
    const QuietWrites quiet;
    std::fprintf(stderr, "millpond: %s\n", last_error_message());
  }
}

void set_log_handler(LogHandler handler, void* context) noexcept {
  const Locked locked(sink_lock);
  sink = {handler, context};
}

Error fail_in_system(const char* action) noexcept {
  const int code = errno;
  std::array<char, 128> text{};
  return fail(code == ENOMEM ? Error::MemoryAllocationFailed : Error::Internal, "%s failed: %s",
              action, strerror_r(code, text.data(), text.size()));
}

Error last_error() noexcept { return last_failure.error; }

const char* last_error_message() noexcept { return last_failure.message.data(); }

int last_driver_error() noexcept { return last_failure.driver_code; }

const char* to_string(Error error) noexcept {
  switch (error) {
    case Error::Ok:
      return "Ok";
    case Error::Internal:
      return "Internal";
    case Error::InvalidState:
      return "InvalidState";
    case Error::NotSupported:
      return "NotSupported";
    case Error::InvalidArgument:
      return "InvalidArgument";
    case Error::NotFound:
      return "NotFound";
    case Error::MemoryAllocationFailed:
      return "MemoryAllocationFailed";
  }
  return "Unknown";
}

}  // namespace millpond
