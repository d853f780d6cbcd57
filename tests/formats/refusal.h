#pragma once

#include <functional>
#include <string>

#include "formats/input_error.h"

namespace millpond::formats {

/// The message with which `read` refuses its input, or "accepted".
inline std::string refusal(const std::function<void()>& read) {
  try {
    read();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace millpond::formats
