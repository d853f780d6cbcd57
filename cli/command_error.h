#pragma once

#include <millpond/result.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace millpond::cli {

enum class ExitStatus : uint8_t { Success = 0, CannotBeDone = 1, BadInput = 2 };

/// Ends a command with a message and an exit status.
class CommandError : public std::runtime_error {
 public:
  CommandError(ExitStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  [[nodiscard]] ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

/// Throws the library's last failure, unless `error` is `Ok`.
inline void require(Error error) {
  if (error != Error::Ok) {
    throw CommandError(
        error == Error::InvalidArgument ? ExitStatus::BadInput : ExitStatus::CannotBeDone,
        last_error_message());
  }
}

template <typename T>
T require(Result<T> result) {
  require(result.error());
  return *std::move(result);
}

}  // namespace millpond::cli
