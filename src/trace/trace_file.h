#pragma once

#include <millpond/result.h>

#include <array>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/descriptor.h"
#include "trace/event.h"
#include "trace/stack_rows.h"

namespace millpond::trace {

/// Turns events into the rows of a trace. Calls may throw std::bad_alloc.
class TraceFile {
 public:
  /// InvalidState if another process is writing to that file.
  static Result<std::unique_ptr<TraceFile>> create(const std::string& path, int64_t start_ns,
                                                   bool with_stacks);

  ~TraceFile();

  /// Skips the free of a block whose allocation it has not seen.
  Error append(std::span<const Event> events);
  /// Marks the file as whole.
  Error finish();

  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  struct Block {
    /// The id and the size, as both its rows have them.
    std::array<char, 48> fields{};
    size_t length = 0;
    /// The device and the tag, as both its rows have them, and the line end.
    const std::string* ending = nullptr;
  };

  using Blocks = std::unordered_map<const void*, Block>;

  Block& add_block(const Event& event);
  const std::string& ending_for(const Event& event);
  char* write_row(char* out, const Event& event, const Block& block);
  Error write_request(char*& out, const Event& event);
  Block refusal(const Event& event);
  Error write(std::string_view text);

  Descriptor file_;
  std::string path_;
  int64_t start_ns_ = 0;
  bool with_stacks_ = false;
  StackRows stack_rows_;
  uint64_t allocations_ = 0;
  Blocks live_;
  /// The entries of freed blocks, which spare later ones the heap.
  std::vector<Blocks::node_type> spares_;
  std::unordered_map<const void*, uint32_t> streams_;
  std::unordered_map<const char*, std::unordered_map<Source, std::string>> endings_;
  const void* last_stream_ = nullptr;
  uint32_t last_stream_number_ = 0;
  const char* last_tag_ = nullptr;
  Source last_source_ = kCpu;
  const std::string* last_ending_ = nullptr;
  std::vector<char> text_;
};

}  // namespace millpond::trace
