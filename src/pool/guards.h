#pragma once

#include <list>

#include "pool/state.h"

namespace millpond::pool {

/// Debug mode's blocks: one plain allocation each, with guard bytes while live and poison after.
/// The pool's mutex guards it. Findings go to the log handler.
class Guards {
 public:
  struct Block {
    Range allocation;
    /// The bytes that the caller asked for.
    Range data;
    bool poisoned = false;
  };

  explicit Guards(State& state) : state_(state) {}
  ~Guards();
  Guards(const Guards&) = delete;
  Guards& operator=(const Guards&) = delete;

  [[nodiscard]] size_t footprint(size_t size, size_t alignment) const;

  /// Fills in the one element of `block`, which later moves back here without a heap call.
  Error allocate(size_t size, size_t alignment, std::list<Block>& block);

  /// Takes back an idle block: checks its guards, poisons it, and keeps it for a while.
  void retire(std::list<Block>& block);

  /// Checks and frees the oldest retired blocks, until at most `keep_bytes` are left.
  Error flush(size_t keep_bytes);

  [[nodiscard]] size_t retired_bytes() const { return retired_bytes_; }

 private:
  [[nodiscard]] size_t guard_size() const;
  void check(const Block& block, Range range, uint8_t pattern, const char* fault);

  State& state_;
  std::list<Block> retired_;
  size_t retired_bytes_ = 0;
};

}  // namespace millpond::pool
