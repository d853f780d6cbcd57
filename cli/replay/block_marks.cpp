#include "cli/replay/block_marks.h"

#include <millpond/device_allocator_registry.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <utility>

#include "cli/command_error.h"

namespace millpond::cli {
namespace {

// Odd, so that its multiples do not repeat, and with every byte changing from one to the next.
constexpr uint64_t kMarkStep = 0x9E3779B97F4A7C15;

struct End {
  size_t offset;
  size_t size;
};

// The two never overlap; in a small block they are shorter, or empty.
std::array<End, 2> ends_of(size_t block_size) {
  const size_t head = std::min(block_size, sizeof(uint64_t));
  const size_t tail = std::min(block_size - head, sizeof(uint64_t));
  return {End{0, head}, End{block_size - tail, tail}};
}

}  // namespace

BlockMarks::BlockMarks(const formats::Trace& trace, Device device)
    : trace_(trace),
      device_(device),
      allocator_(*get_device_allocator(device.type())),
      marks_of_slot_(trace.slot_count) {
  const size_t bytes = trace.allocations * sizeof(Marks);
  if (device.is_cpu()) {  // Its `allocate_host` would draw on the pool that is being measured.
    marks_ = {static_cast<Marks*>(operator new(bytes)), [](void* ptr) { operator delete(ptr); }};
  } else {
    marks_ = {static_cast<Marks*>(require(allocator_.allocate_host(bytes))),
              [&allocator = allocator_](void* ptr) { allocator.deallocate_host(ptr); }};
  }
}

void BlockMarks::write(size_t event, void* block, Stream stream) {
  Marks& marks = marks_.get()[used_++];
  marks_of_slot_[trace_.events[event].slot] = &marks;
  marks = {{}, {}, event, event};
  const auto ends = ends_of(trace_.events[event].size);
  for (size_t i = 0; i < ends.size() && ends[i].size > 0; ++i) {
    last_mark_ += kMarkStep;
    std::memcpy(&marks.written[i], &last_mark_, ends[i].size);
    require(allocator_.copy_host_to_device_async(static_cast<char*>(block) + ends[i].offset,
                                                 &marks.written[i], ends[i].size, device_.index(),
                                                 stream));
  }
}

void BlockMarks::read_back(size_t event, const void* block, Stream stream) {
  Marks& marks = *marks_of_slot_[trace_.events[event].slot];
  marks.free_event = event;
  const auto ends = ends_of(trace_.events[event].size);
  for (size_t i = 0; i < ends.size() && ends[i].size > 0; ++i) {
    require(allocator_.copy_device_to_host_async(&marks.read[i],
                                                 static_cast<const char*>(block) + ends[i].offset,
                                                 ends[i].size, device_.index(), stream));
  }
}

void BlockMarks::finish_pass() {
  for (const Marks& marks : std::span(marks_.get(), std::exchange(used_, 0))) {
    if (marks.read != marks.written) {
      throw CommandError(
          ExitStatus::CannotBeDone,
          "line " + std::to_string(trace_.lines[marks.free_event]) + ": verification failed: the " +
              (marks.read[0] != marks.written[0] ? "start" : "end") +
              " of the block allocated on line " +
              std::to_string(trace_.lines[marks.allocate_event]) + " changed while it was live");
    }
  }
}

}  // namespace millpond::cli
