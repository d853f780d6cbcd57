#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace millpond::bench {

/// Calls `work` on each piece of `bytes`, from several threads. `piece` divides `bytes`.
void for_each_piece(size_t bytes, size_t piece, const std::function<void(size_t offset)>& work);

/// Writes the part that starts at byte `position` of an endless pattern, whose 8-byte words all
/// differ. The position and the size are whole words.
void write_pattern(std::span<std::byte> memory, uint64_t position);

/// Throws unless `memory` is as `write_pattern` would leave it.
void check_pattern(std::span<const std::byte> memory, uint64_t position);

/// Hands out the parts of a large buffer in turn, so that no copy finds its bytes in a cache.
class Rotation {
 public:
  /// Touches every page of `memory`, which it borrows.
  explicit Rotation(std::span<std::byte> memory);

  /// Over 2 GiB of ordinary memory, kept until the process ends.
  static Rotation pageable();

  std::byte* next(size_t bytes);

 private:
  std::span<std::byte> memory_;
  size_t offset_ = 0;
};

}  // namespace millpond::bench
