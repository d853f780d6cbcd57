#pragma once

#include <vector>

#include "pool/graphs.h"
#include "pool/ledger.h"
#include "pool/state.h"

namespace millpond::pool {

/// Brings freed memory back into common use, and from there back to the system. The pool's mutex
/// guards it, and no lane may be locked at a call. Calls may throw std::bad_alloc, losing nothing.
class Reclaimer {
 public:
  enum class Effort : uint8_t {
    /// Leaves busy lanes, small blocks and slabs in use where they are.
    kLight,
    kThorough,
  };

  /// Which of the frameworks' streams a collection takes from.
  enum class Reach : uint8_t {
    kNone,
    /// Those that are resting, or have not lost memory this way too often.
    kUncontested,
    kAll,
  };

  Reclaimer(State& state, Guards& guards, Graphs& graphs, Ledger& ledger)
      : state_(state), guards_(guards), graphs_(graphs), ledger_(ledger) {}

  /// Moves what is idle in every lane but `taker` to the shared lane. Does not wait for the device.
  void collect(const Lane* taker, Effort effort, Reach reach = Reach::kAll);

  /// Learns what has ended and settles it, but takes nothing from any lane and records no event.
  void refresh();

  /// Sends home the strays of a lane whose epochs are complete.
  void return_strays(Lane& lane);

  /// Seals the quarantine and the frameworks' lanes with one device-wide event, unless they have no
  /// new frees or a capture is known.
  void fence_device();

  /// The same, and notes that the frameworks' streams are resting if the device is idle.
  void fence_and_look();

  /// Blocks until `point` is complete. False if it has no event, or the wait fails.
  bool wait_for(FencePoint point, PoolLock& lock);

  /// Blocks until all work queued so far has ended. During a known capture, fails to do `action`.
  Error wait_for_device(PoolLock& lock, const char* action);

  /// Blocks until all memory freed so far is idle; during a known capture, all that has an event.
  Error quiesce(PoolLock& lock);

  /// Gives the shared lane's whole pages back to the system, smallest holes first, until `enough`.
  Error release_idle_pages(PoolLock& lock, size_t enough = SIZE_MAX);

 private:
  void choose_lanes(const Lane* taker, Effort effort);
  Error take_idle_pages(size_t enough);
  [[nodiscard]] bool has_unfenced_frees() const;
  /// Whether it took any block.
  bool harvest(Lane& lane, Effort effort);

  State& state_;
  Guards& guards_;
  Graphs& graphs_;
  Ledger& ledger_;
  std::vector<Lane*> chosen_;
  std::vector<FencePoint> closed_;
};

/// Tells threads apart, cheaply.
inline const void* this_thread() { return __builtin_thread_pointer(); }

}  // namespace millpond::pool
