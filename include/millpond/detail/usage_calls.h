#pragma once

// What a framework's statistics and snapshots need to know of the pool of the CUDA device `index`.
// All calls are thread-safe, wait for no device, and are legal during capture.

#include <millpond/detail/export.h>
#include <millpond/detail/stretches.h>
#include <millpond/result.h>

#include <cstddef>

namespace millpond::detail {

/// An amount that rises and falls.
struct Counter {
  size_t current = 0;
  /// Since `reset_peak_stats`.
  size_t peak = 0;
  /// All rises.
  size_t added = 0;
};

/// The pool's pages, and the segments that its arenas have from foreign sources.
struct Reserved {
  Counter bytes;
  Counter pieces;
};

MILLPOND_API Result<Reserved> reserved_on(int index) noexcept;

/// As `set_memory_limit`, but this limit covers those segments too. It may block as that does.
MILLPOND_API Error limit_with_foreign_memory(int index, size_t limit) noexcept;

/// The addresses at which the pool has memory for blocks, asleep or awake. Bytes that a block uses
/// at a second address are there alone.
MILLPOND_API Result<Stretches> held_addresses(int index) noexcept;

}  // namespace millpond::detail
