#pragma once

#include <millpond/device.h>
#include <millpond/device_allocator.h>
#include <millpond/stream.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "formats/trace.h"

namespace millpond::cli {

/// Marks both ends of each block of a trace and reads them back, in stream order. Nothing waits for
/// the device, which would be slow and would hide the races that the marks are there to find: the
/// comparison comes at the end of a pass. Events are named by their index in the trace.
class BlockMarks {
 public:
  BlockMarks(const formats::Trace& trace, Device device);

  /// Queues the writes, after the allocation. No two blocks get the same marks, in any pass.
  void write(size_t event, void* block, Stream stream);
  /// Queues the reads, before the free.
  void read_back(size_t event, const void* block, Stream stream);
  /// Once the streams are idle, throws CommandError for the first block that had changed.
  void finish_pass();

 private:
  struct Marks {
    std::array<uint64_t, 2> written;
    std::array<uint64_t, 2> read;
    size_t allocate_event;
    size_t free_event;
  };

  const formats::Trace& trace_;
  Device device_;
  DeviceAllocator& allocator_;
  /// One for each allocation of a pass. Pinned for a GPU, so that the copies do not block.
  std::unique_ptr<Marks, std::function<void(void*)>> marks_;
  size_t used_ = 0;
  std::vector<Marks*> marks_of_slot_;
  uint64_t last_mark_ = 0;
};

}  // namespace millpond::cli
