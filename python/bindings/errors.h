#pragma once

#include <millpond/result.h>

#include <string>
#include <utility>

namespace millpond::python {

/// Raises the exception of `millpond._errors` that stands for `error`. Needs the GIL.
[[noreturn]] void raise_error(Error error, const std::string& message, int driver_error = 0);

/// Raises the thread's last failure, unless `error` is `Error::Ok`.
void check(Error error);

template <typename T>
T unwrap(Result<T> result) {
  check(result.error());
  return *std::move(result);
}

}  // namespace millpond::python
