#pragma once

#include <list>

#include "pool/options.h"
#include "pool/pages/page_table.h"

namespace millpond::pool {

/// Debug mode's blocks: one plain allocation each, with guard bytes while live and poison after.
/// Their bytes are read and written with the device's mutex free. Findings go to the log handler.
class DebugBlocks {
 public:
  struct Block {
    Range allocation;
    /// The bytes that the caller asked for.
    Range data;
    bool poisoned = false;
  };

  DebugBlocks(DebugMode mode, PageTable& pages, Fences& fences)
      : mode_(mode), pages_(pages), fences_(fences) {}

  [[nodiscard]] bool is_on() const { return mode_ != DebugMode::kOff; }
  [[nodiscard]] size_t footprint(size_t size, size_t alignment) const;

  /// Fills in the one element of `block`, which later moves back here with no host allocation.
  Error allocate(size_t size, size_t alignment, std::list<Block>& block,
                 DeviceLock& lock) DEVICE_LOCKED;

  /// Takes back an idle block, for the next `check`.
  void retire(std::list<Block>& block) DEVICE_LOCKED;
  /// Checks the guards of the blocks retired since the last call, poisons them, and keeps them for
  /// a while.
  void check(DeviceLock& lock) DEVICE_LOCKED;
  /// Checks and frees every retired block.
  Error flush(DeviceLock& lock) DEVICE_LOCKED;

  [[nodiscard]] size_t retired_bytes() const DEVICE_LOCKED { return retired_bytes_; }

 private:
  [[nodiscard]] size_t guard_size() const;
  Error fill(Range range, uint8_t pattern, DeviceLock& lock) DEVICE_LOCKED;
  void expect(const Block& block, Range range, uint8_t pattern, const char* fault,
              DeviceLock& lock) DEVICE_LOCKED;
  Error free_oldest(size_t keep_bytes, DeviceLock& lock) DEVICE_LOCKED;

  const DebugMode mode_;
  PageTable& pages_;
  Fences& fences_;
  /// Held for each of the page source's fills and reads.
  Mutex turn_{LockRank::kLastMutex};
  std::list<Block> unchecked_ DEVICE_GUARDED;
  std::list<Block> checked_ DEVICE_GUARDED;
  size_t retired_bytes_ DEVICE_GUARDED = 0;
};

}  // namespace millpond::pool
