#pragma once

#include <new>
#include <string>

namespace millpond::test {

/// The message of the exception that `request` throws, or "" if it throws none.
template <typename Exception = std::bad_alloc, typename Request>
std::string refusal_of(Request request) {
  try {
    static_cast<void>(request());
  } catch (const Exception& error) {
    return error.what();
  }
  return "";
}

}  // namespace millpond::test
