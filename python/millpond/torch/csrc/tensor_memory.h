#pragma once

#include <array>
#include <atomic>

#include "books.h"
#include "captures.h"
#include "out_of_memory.h"
#include "private_pools.h"
#include "streams.h"
#include "waiting_room.h"

namespace millpond::torch {

/// Takes each of PyTorch's blocks from its allocation to its reuse. Thread-safe.
class TensorMemory {
 public:
  /// Never destroyed, as tensors may be freed at any point of the exit.
  static TensorMemory& instance();

  /// Throws c10::OutOfMemoryError, with the pool's breakdown.
  void* allocate(size_t nbytes, c10::cuda::CUDAStream stream);
  /// False if there is no such block.
  bool deallocate(void* data);

  /// Frees what no longer waits for another stream.
  void settle(WaitingRoom::Effort effort);
  /// Lets go of all that it can, and may wait. False if there was nothing to try.
  bool let_go(c10::MempoolId_t only = {});

  /// Those that are freed, and wait for another stream.
  std::vector<Block> waiting_blocks() { return waiting_.blocks(); }

  /// From now on, PyTorch may hold dropped tensors back until another process has let go of them.
  void note_sent_tensor() { has_sent_ = true; }

  /// Makes PyTorch's settings hold there.
  void begin_use(c10::DeviceIndex device);
  /// Asking the pool about any other device would make a context on it.
  [[nodiscard]] bool has_used(c10::DeviceIndex device) const {
    return used_.at(static_cast<size_t>(device)).load(std::memory_order_relaxed);
  }

  Books books;
  Streams streams;
  Captures captures{streams};
  History history;
  PoolSources sources{history};
  PrivatePools pools{sources};
  OutOfMemory out_of_memory{books, history};

 private:
  bool reuse(Block& block);
  Error try_allocate(Block& block);
  void release(const Block& block);
  Error try_harder(Block& block);
  void note_drop(Block& block);
  void tell_profiler(void* data, int64_t change, c10::Device device);

  WaitingRoom waiting_{streams};
  std::array<std::atomic<bool>, C10_COMPILE_TIME_MAX_GPUS> used_{};
  std::atomic<bool> has_sent_{false};
};

}  // namespace millpond::torch
