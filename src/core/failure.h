#pragma once

#include <millpond/detail/locks.h>
#include <millpond/error.h>

#include <new>
#include <utility>

namespace millpond {

/// Sets this thread's last failure and returns `error`. Uses no heap. The arguments may include
/// `last_error_message()`.
[[gnu::cold, gnu::format(printf, 2, 3)]] Error fail(Error error, const char* format, ...) noexcept;

/// The same, for a failure that the driver reported as `driver_code`.
[[gnu::cold, gnu::format(printf, 3, 4)]] Error fail_in_driver(Error error, int driver_code,
                                                              const char* format, ...) noexcept;

/// The same, for a system call that has set errno while doing `action`.
[[gnu::cold]] Error fail_in_system(const char* action) noexcept;

/// The code of this thread's last failure.
Error last_error() noexcept;

[[gnu::cold]] void log_last_failure(Error error) noexcept;

/// Hands this thread's last failure to the log handler, unless `error` is `Ok`.
inline void report(Error error) noexcept {
  if (error != Error::Ok) [[unlikely]] {
    log_last_failure(error);
  }
}

/// Runs `body`, which returns an Error or a Result, and turns a failed host allocation into one.
template <typename Body>
MILLPOND_UNANALYSED auto catch_host_exhaustion(Body&& body) noexcept -> decltype(body()) {
  try {
    return std::forward<Body>(body)();
  } catch (const std::bad_alloc&) {
    return fail(Error::MemoryAllocationFailed, "the host is out of memory");
  }
}

}  // namespace millpond

/// Returns from the calling function if `call` gives anything but Error::Ok.
#define MILLPOND_TRY(call)                                                        \
  do {                                                                            \
    if (const ::millpond::Error tried = (call); tried != ::millpond::Error::Ok) { \
      return tried;                                                               \
    }                                                                             \
  } while (false)
