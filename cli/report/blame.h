#pragma once

// Tells the user's own code from that of libraries, by its names alone.

#include <cstdint>
#include <string>
#include <string_view>

#include "cli/report/debug_info.h"
#include "formats/frame.h"

namespace millpond::cli {

/// Whose code a frame is. A stack blames the first of these that it has, so one with both Python's
/// frames and native ones blames one of Python's.
enum class Owner : uint8_t {
  kUsersScript,
  /// From `python -c` or `exec`, or in a folder named as a framework is.
  kPerhapsUsersScript,
  kPackage,
  /// PyTorch, CuPy, Millpond, the standard library, and what starts a console script.
  kFramework,
  kUsersNativeLine,
  kUsersBinary,
  /// Its name tells which operation's gradient this is.
  kAutogradNode,
  kNativeLibrary,
  kMillpond,
};

inline bool is_library(Owner owner) {
  return owner != Owner::kUsersScript && owner != Owner::kPerhapsUsersScript &&
         owner != Owner::kUsersNativeLine && owner != Owner::kUsersBinary;
}

/// A C++ function's name without its result and its arguments, which may name other namespaces.
std::string plain_name(std::string_view function);

/// For a frame that needed no looking up.
Owner owner_of(const formats::Frame& frame);

/// For a native call. `inlined_into` is the function of the binary that holds it.
Owner owner_of(const Call& call, std::string_view inlined_into, std::string_view binary);

}  // namespace millpond::cli
