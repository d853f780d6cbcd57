#pragma once

#include "pool/placer.h"
#include "pool/reclaimer.h"

namespace millpond::pool {

/// The order in which a request that missed tries ever dearer sources: idle memory, growth or moved
/// pages, a wait for one stream, and last a wait for the whole device. Waits come late because they
/// couple streams. Calls may throw std::bad_alloc, losing nothing.
class MissPath {
 public:
  MissPath(State& state, Ledger& ledger, Reclaimer& reclaimer, Placer& placer)
      : state_(state), ledger_(ledger), reclaimer_(reclaimer), placer_(placer) {}

  /// The block, or 0 if the pool is out of memory.
  Result<Address> serve(Request& request, PoolLock& lock);

 private:
  Result<Address> without_waiting(Request& request, PoolLock& lock);
  Result<Address> for_framework(Request& request);
  Result<Address> from_every_lane(Request& request, PoolLock& lock);
  Result<Address> behind_streams(Request& request, PoolLock& lock);
  Result<Address> behind_declared_uses(Request& request, PoolLock& lock);
  Result<Address> after_device(Request& request, PoolLock& lock);

  [[nodiscard]] bool could_gain_by_a_fence(const Lane& taker) const;
  void catch_up(Request& request);
  [[nodiscard]] bool quarantine_is_too_large(bool unfenced_only) const;
  [[nodiscard]] bool has_pending_memory(const Request& request) const;
  bool make_stream_wait(StreamHandle stream, FencePoint point);
  [[nodiscard]] bool is_hopeless(const Request& request) const;
  bool order_after(FencePoint point, Request& request, PoolLock& lock);
  bool take_from(Lane& other, Request& request, PoolLock& lock);
  Result<Address> place_after_wait(Request& request);

  State& state_;
  Ledger& ledger_;
  Reclaimer& reclaimer_;
  Placer& placer_;
};

}  // namespace millpond::pool
