#pragma once

#include <millpond/device.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "formats/trace.h"

struct CUstream_st;

namespace millpond::bench {

/// What an allocator is started on. Calls name a stream by its index here.
struct Setting {
  Device device;
  std::vector<CUstream_st*> streams;
  /// For an allocator that takes all its memory at its start, and throws `std::bad_alloc` when that
  /// is used up. 0 is half of the device's free memory.
  size_t capacity = 0;
};

struct Block {
  void* data = nullptr;
  size_t bytes = 0;
};

/// Frees what a slot holds, and allocates `bytes` in its place.
struct Replacement {
  uint32_t slot = 0;
  uint32_t bytes = 0;
};

/// The live blocks of one stream, with their sizes as requested.
struct WorkingSet {
  std::vector<Block> blocks;
  size_t stream = 0;
  size_t live_bytes = 0;
  size_t peak_live_bytes = 0;
};

/// An allocator under test. One virtual call runs a whole batch. A failed request throws.
class Contender {
 public:
  virtual ~Contender() = default;

  virtual void replay(std::span<const formats::TraceEvent> events, std::span<Block> blocks) = 0;
  virtual void replace(std::span<const Replacement> replacements, WorkingSet& set) = 0;

  /// 0 if the allocator cannot tell.
  virtual size_t peak_reserved_bytes() = 0;
};

/// Starts an allocator. This is timed, as part of a cold pass.
using Start = std::unique_ptr<Contender> (*)(const Setting& setting);

/// Readies the CUDA runtime under an allocator. Like context creation, this is never timed.
using Prepare = Start (*)();

}  // namespace millpond::bench
