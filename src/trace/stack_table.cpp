#include "trace/stack_table.h"

#include <pthread.h>

namespace millpond {
namespace trace {
namespace {

constexpr size_t kLongestText = 4096;

std::string_view bytes_of(std::span<const FrameId> frames) {
  return {reinterpret_cast<const char*>(frames.data()), frames.size_bytes()};
}

}  // namespace

StackTable& StackTable::instance() {
  static auto* const table = new StackTable;
  return *table;
}

// A child keeps the table, as an interpreter's cache has its numbers.
StackTable::StackTable() {
  const auto unlock = [] { instance().lock_.unlock_after_fork(); };
  pthread_atfork([] { instance().lock_.lock_for_fork(); }, unlock, unlock);
}

FrameId StackTable::add_frame(formats::Frame frame) {
  std::string key = std::to_string(frame.line) + ' ' + std::to_string(frame.offset.value_or(0)) +
                    ' ' + frame.build_id + ' ' + std::to_string(frame.file.size()) + ' ' +
                    frame.file + frame.function;
  const Locked locked(lock_);
  if (const auto known = frame_ids_.find(key); known != frame_ids_.end()) {
    return known->second;
  }
  frames_.push_back(std::move(frame));
  return frame_ids_[std::move(key)] = static_cast<FrameId>(frames_.size());
}

StackId StackTable::add_stack(std::span<const FrameId> frames) {
  const Locked locked(lock_);
  if (const auto known = stack_ids_.find(bytes_of(frames)); known != stack_ids_.end()) {
    return known->second;
  }
  const std::string_view key = bytes_of(stacks_.emplace_back(frames.begin(), frames.end()));
  return stack_ids_[key] = static_cast<StackId>(stacks_.size());
}

const formats::Frame& StackTable::frame(FrameId id) {
  const Locked locked(lock_);
  return frames_[id - 1];
}

const std::vector<FrameId>& StackTable::stack(StackId id) {
  const Locked locked(lock_);
  return stacks_[id - 1];
}

}  // namespace trace

detail::FrameId detail::name_frame(std::string_view file, uint32_t line,
                                   std::string_view function) {
  return trace::StackTable::instance().add_frame(
      {.file = std::string(file.substr(0, trace::kLongestText)),
       .line = line,
       .function = std::string(function.substr(0, trace::kLongestText))});
}

}  // namespace millpond
