#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace millpond::formats {

/// One place in a program. Its texts are any bytes.
struct Frame {
  /// The source file; with `offset`, the executable or the shared library.
  std::string file;
  /// 0 if it is not known.
  uint32_t line = 0;
  std::string function;
  /// Of native code that has yet to be looked up: the address of the call, as the file has it.
  std::optional<uint64_t> offset;
  /// Tells that file from another build of it. Empty if it has none.
  std::string build_id;
};

/// A frame, on top of the stack that called it. Stack 0 is the empty one, and a caller's number is
/// below that of any stack on top of it.
struct Stack {
  uint32_t caller = 0;
  uint32_t frame = 0;
};

}  // namespace millpond::formats
