#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "pool/graphs.h"
#include "pool/guards.h"
#include "pool/state.h"

namespace millpond::pool {

/// A block that needs more than a label: it is in a view, a capture or debug mode, or has a
/// declared use. Its labels show it as not live, which is what sends its free to the slow path.
struct Record {
  size_t size = 0;
  /// The lane that counts it as live.
  Lane* payer = nullptr;

  // Its bytes are `parts` of the home range, a `slot` of a slab, or a `guarded` allocation.
  std::vector<Range> parts;
  View* view = nullptr;
  Slab* slab = nullptr;
  uint64_t slot = 0;
  std::list<Guards::Block> guarded;

  /// The arena and capture in which it was allocated, if any.
  std::shared_ptr<Arena> home;
  uint64_t capture = 0;
  Hold hold;
  /// A thread is waiting for these freed bytes to fall idle.
  bool awaited = false;

  [[nodiscard]] bool has_living_home() const { return home != nullptr && !home->released; }
};

/// The records of a pool, live and freed. The pool's mutex guards it. A call that throws
/// std::bad_alloc has lost nothing, and has not freed its block.
class Ledger {
 public:
  using Live = std::map<Address, Record>;
  using Freed = std::multimap<Address, Record>;

  Ledger(State& state, Guards& guards) : state_(state), guards_(guards) {}

  /// An entry to fill in and `add`, which then cannot fail.
  static Live::node_type blank();
  void add(Address address, Live::node_type entry);

  /// The record of the live block at `address`, made if need be; null if there is no such block.
  Record* track(Address address);

  /// Frees a tracked block behind the work of a stream's lane or of the quarantine.
  void free_on(Address address, Lane& lane);
  void free_in_capture(Address address, const CaptureSite& site);

  /// Gives back each freed block whose hold has ended; a framework's block goes back to its own
  /// stream once its declared uses have. Makes no driver call, debug mode aside.
  void settle();

  /// Takes the blocks that are pending up to `epoch` out of a locked lane, before a wait for them.
  /// Left there, they would merge with its later frees and never be idle. If one block has
  /// `wanted` bytes, only those are taken, so that the lane's own stream can go on.
  void set_aside(Lane& lane, Epoch epoch, size_t wanted = SIZE_MAX);

  /// Gives a freed block that is made of parts to a lane whose stream now waits for its hold.
  void hand_over(Freed::iterator entry, Lane& lane);

  /// Returns an idle slot to its slab, whichever lane has that now. No lane may be locked.
  void return_slot(Slab& slab, uint64_t slot);

  /// False only if no block outside the home range has ever covered `address`. Takes no lock.
  [[nodiscard]] bool may_have_unlabelled(Address address) const {
    return lowest_unlabelled_.load() <= address && address < unlabelled_end_.load();
  }

  [[nodiscard]] const Live& live() const { return live_; }
  [[nodiscard]] Freed& freed() { return freed_; }

  /// Whether the freed records have doubled since they were last settled.
  [[nodiscard]] bool is_crowded() const { return freed_.size() >= crowd_; }

 private:
  static constexpr size_t kMinCrowd = 256;

  static void make_room(Record& record);
  static void put_parts(const Record& record, Lane& lane);
  bool return_to_framework(const Record& record);
  void close(Live::iterator entry, bool placed);

  State& state_;
  Guards& guards_;
  Live live_;
  Freed freed_;
  size_t crowd_ = kMinCrowd;
  std::atomic<Address> lowest_unlabelled_{UINTPTR_MAX};
  std::atomic<Address> unlabelled_end_{0};
};

}  // namespace millpond::pool
