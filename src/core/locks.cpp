#include "core/locks.h"

#include <array>
#include <cstdio>
#include <cstdlib>

namespace millpond::detail {
namespace {

constexpr size_t kRanks = static_cast<size_t>(LockRank::kLastSpinLock) + 1;

constinit thread_local std::array<unsigned, kRanks> held_locks{};

bool may_hold_several(LockRank rank) {
  return rank == LockRank::kStreamCache &&
         (holds_lock(LockRank::kDevicePool) || holds_lock(LockRank::kPinnedPool));
}

}  // namespace

void note_lock(LockRank rank, bool may_wait) noexcept {
  const auto own = static_cast<size_t>(rank);
  for (size_t other = may_hold_several(rank) ? own + 1 : own; may_wait && other < kRanks; ++other) {
    if (held_locks[other] != 0) {
      std::fprintf(stderr, "millpond: a lock of rank %zu was taken under one of rank %zu\n", own,
                   other);
      std::abort();
    }
  }
  ++held_locks[own];
}

void note_unlock(LockRank rank) noexcept { --held_locks[static_cast<size_t>(rank)]; }

bool holds_lock(LockRank rank) noexcept { return held_locks[static_cast<size_t>(rank)] != 0; }

}  // namespace millpond::detail
