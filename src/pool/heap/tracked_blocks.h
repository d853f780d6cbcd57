#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "pool/heap/arena.h"
#include "pool/heap/debug_blocks.h"
#include "pool/pages/alias_windows.h"

namespace millpond::pool {

/// A block that needs more than an entry in the block map: it is in a window, a capture or debug
/// mode, or has a declared use. The map shows it as not live, which sends its free to the slow
/// path.
struct TrackedBlock {
  size_t size = 0;
  /// The cache that counts it as live.
  StreamCache* payer = nullptr;

  // Its bytes are `parts` of the home range, a `slot` of a slab, or a `guarded` allocation.
  std::vector<Range> parts;
  AliasWindow* window = nullptr;
  Slab* slab = nullptr;
  uint64_t slot = 0;
  std::list<DebugBlocks::Block> guarded;

  /// The arena in which it was allocated, if any, and the capture or the named stream.
  std::shared_ptr<Arena> arena;
  uint64_t capture = 0;
  Arena::NamedStream* stream = nullptr;

  PendingUses uses;
  /// A thread is waiting for these freed bytes to fall idle.
  bool awaited = false;

  [[nodiscard]] bool is_in_living_arena() const DEVICE_LOCKED {
    return arena != nullptr && !arena->has_ended();
  }
  /// Whether some graph may still use it.
  [[nodiscard]] bool is_kept_for_graphs() const DEVICE_LOCKED {
    return (arena != nullptr && !arena->is_over()) || uses.waits_for_graphs();
  }
};

/// The tracked blocks of a heap, live and freed. No call reaches the driver. One that throws
/// std::bad_alloc has lost nothing, and has not freed its block.
class TrackedBlocks {
 public:
  using Live = std::map<Address, TrackedBlock>;
  using Freed = std::multimap<Address, TrackedBlock>;

  TrackedBlocks(BlockMap& map, StreamCaches& caches, AliasWindows& windows, DebugBlocks& debug)
      : map_(map), caches_(caches), windows_(windows), debug_(debug) {}

  /// An entry to fill in and `add`, which then cannot fail.
  static Live::node_type blank();
  /// Counts it as a new allocation of `payer`.
  void add(Address address, Live::node_type entry, StreamCache& payer) DEVICE_LOCKED
      MILLPOND_REQUIRES(payer);

  /// The live block at `address`, tracked from now on; null if there is none.
  TrackedBlock* track(Address address) DEVICE_LOCKED;

  /// Notes the named stream that made a block which was not tracked then.
  static void adopt(TrackedBlock& block, const std::shared_ptr<Arena>& arena,
                    Arena::NamedStream& stream) DEVICE_LOCKED;

  // These free a live, tracked block. No cache may be locked.
  /// The device has ended all work that could use it, apart from graphs and declared uses.
  void free_idle(Address address) DEVICE_LOCKED;
  /// Behind the work of a stream's cache, or of the streamless one.
  void free_on(Address address, StreamCache& cache) DEVICE_LOCKED;
  void free_in_capture(Address address, const ArenaSite& site) DEVICE_LOCKED;
  /// On the named stream that made it; or with no stream, if that arena has been released.
  void free_on_its_stream(Address address) DEVICE_LOCKED;

  /// Gives back each freed block whose uses have ended; a framework's block goes back to its own
  /// stream once its declared uses have.
  void settle() DEVICE_LOCKED;

  /// Takes the blocks that are pending up to `epoch` out of a cache, before a wait for them. Left
  /// there, they would merge with its later frees and never be idle. If one block has `wanted`
  /// bytes, only those are taken, so that the cache's own stream can go on. Returns their entry.
  std::optional<Freed::iterator> set_aside(StreamCache& cache, Epoch epoch,
                                           size_t wanted = SIZE_MAX) DEVICE_LOCKED
      MILLPOND_REQUIRES(cache);

  /// A freed block of at least `size` that waits only for streams.
  std::optional<Freed::iterator> find_behind_streams(size_t size) DEVICE_LOCKED;
  /// Gives a freed block that is made of parts to a cache whose stream now waits for its uses.
  void hand_over(Freed::iterator entry, StreamCache& cache) DEVICE_LOCKED;

  /// Returns an idle slot to its slab, whichever cache has that now. No cache may be locked.
  void return_slot(Slab& slab, uint64_t slot) DEVICE_LOCKED;

  /// The parts of the live blocks that are in windows.
  [[nodiscard]] std::vector<PageTable::Moved> moved_parts() const DEVICE_LOCKED;

  template <typename Visit>
  void for_each_freed(Address address, Visit visit) DEVICE_LOCKED {
    for (auto [entry, last] = freed_.equal_range(address); entry != last; ++entry) {
      visit(entry->second);
    }
  }

  [[nodiscard]] const Live& live() const DEVICE_LOCKED { return live_; }
  [[nodiscard]] const Freed& freed() const DEVICE_LOCKED { return freed_; }

  /// Whether the freed blocks have doubled since they were last settled.
  [[nodiscard]] bool has_many_freed() const DEVICE_LOCKED { return freed_.size() >= many_freed_; }

 private:
  static constexpr size_t kFewFreed = 256;

  void prepare_free(TrackedBlock& block) DEVICE_LOCKED;
  static void put_parts(const TrackedBlock& block, StreamCache& cache);
  static void return_to_its_stream(const TrackedBlock& block) DEVICE_LOCKED;
  bool return_to_framework(const TrackedBlock& block) DEVICE_LOCKED;
  bool return_if_unused(TrackedBlock& block) DEVICE_LOCKED;
  void close(Live::iterator entry, bool was_returned) DEVICE_LOCKED;

  BlockMap& map_;
  StreamCaches& caches_;
  AliasWindows& windows_;
  DebugBlocks& debug_;
  Live live_ DEVICE_GUARDED;
  Freed freed_ DEVICE_GUARDED;
  size_t many_freed_ DEVICE_GUARDED = kFewFreed;
};

}  // namespace millpond::pool
