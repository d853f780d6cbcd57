#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "streams.h"

namespace millpond::torch {

/// Holds the freed blocks whose other streams the pool cannot be told of, until their work has
/// ended: those of private pools, and those used from another device. Thread-safe.
class WaitingRoom {
 public:
  explicit WaitingRoom(Streams& streams) : streams_(streams) {}

  void add(Block block);
  [[nodiscard]] bool empty() const { return empty_.load(std::memory_order_relaxed); }

  /// The blocks that now have no other streams; none during a capture. With `wait`, all of them.
  std::vector<Block> take_finished(bool wait);

 private:
  struct Entry {
    Block block;
    std::vector<cudaEvent_t> events;
  };

  static void record_events(Entry& entry);
  static bool has_finished(Entry& entry, bool wait);

  Streams& streams_;
  std::mutex mutex_;
  std::list<Entry> entries_;
  std::atomic<bool> empty_{true};
};

}  // namespace millpond::torch
