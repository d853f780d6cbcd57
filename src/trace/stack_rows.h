#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "trace/stack_table.h"

namespace millpond::trace {

/// Makes the rows that define one file's frames and stacks. Calls may throw std::bad_alloc.
class StackRows {
 public:
  /// The file's number for the stack. Appends to `rows` whatever of it the file still lacks.
  uint32_t number_of(StackId stack, std::string& rows);

 private:
  uint32_t number_of_frame(FrameId id, std::string& rows);

  std::unordered_map<StackId, uint32_t> whole_stacks_;
  std::unordered_map<FrameId, uint32_t> frames_;
  /// By the file's numbers for the caller and the frame.
  std::unordered_map<uint64_t, uint32_t> stacks_;
};

}  // namespace millpond::trace
