#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <list>

#include "pool/blocks/zeroed_array.h"
#include "pool/units.h"

namespace millpond::pool {

using CacheId = uint16_t;
struct Slab;

/// Describes the block at a cell. Only the holder of a cache's lock writes or removes an entry that
/// names that cache, so an entry read under the lock that it names is the truth.
class BlockEntry {
 public:
  enum Kind : uint8_t {
    kNone,
    kLive,  ///< First cell of a block that a caller holds; the cache is the one that counts it.
    kHeld,  ///< First cell of a block that the slow path keeps a record of.
    kFree,  ///< First and last cell of a block in a cache's free list.
    kSlab,  ///< Every cell of a slab.
  };

  BlockEntry() = default;
  static BlockEntry live(CacheId cache, size_t size) { return {kLive, cache, size / kCell}; }
  static BlockEntry held(size_t size) { return {kHeld, 0, size / kCell}; }
  static BlockEntry free(CacheId cache, uint32_t node) { return {kFree, cache, node}; }
  static BlockEntry of_slab(CacheId cache, const Slab* slab) {
    return {kSlab, cache, to_address(slab) >> 4};
  }

  [[nodiscard]] Kind kind() const { return static_cast<Kind>(bits_ & 7); }
  [[nodiscard]] CacheId cache() const { return static_cast<CacheId>(bits_ >> 3); }
  [[nodiscard]] bool is(Kind kind, CacheId cache) const {
    return (bits_ & ((1U << kPayloadShift) - 1)) == BlockEntry(kind, cache, 0).bits_;
  }
  [[nodiscard]] size_t size() const { return (bits_ >> kPayloadShift) * kCell; }
  [[nodiscard]] uint32_t node() const { return static_cast<uint32_t>(bits_ >> kPayloadShift); }
  [[nodiscard]] Slab* slab() const {
    return static_cast<Slab*>(to_pointer(bits_ >> kPayloadShift << 4));
  }
  friend bool operator==(BlockEntry, BlockEntry) = default;

 private:
  friend class BlockMap;
  static constexpr unsigned kPayloadShift = 19;

  explicit BlockEntry(uint64_t bits) : bits_(bits) {}
  BlockEntry(Kind kind, CacheId cache, uint64_t payload)
      : bits_(kind | uint64_t{cache} << 3 | payload << kPayloadShift) {}

  uint64_t bits_ = 0;
};

/// An entry for each cell of the address space, in a two-level table that is mapped lazily. It is
/// how a free finds its block and its neighbours with no links between caches.
class BlockMap {
 public:
  /// The place of one entry.
  class Slot {
   public:
    explicit Slot(std::atomic<uint64_t>& bits) : bits_(&bits) {}
    [[nodiscard]] BlockEntry get() const {
      return BlockEntry(bits_->load(std::memory_order_relaxed));
    }
    void set(BlockEntry entry) const { bits_->store(entry.bits_, std::memory_order_relaxed); }

   private:
    std::atomic<uint64_t>* bits_;
  };

  /// The first and last cells of a range, and those just outside it.
  struct Edges {
    Slot before, first, last, after;
  };

  /// Makes room for the range and the cell on either side. Throws std::bad_alloc. One call at a
  /// time.
  void cover(Range range);

  /// For any address at all.
  [[nodiscard]] BlockEntry find(Address address) const {
    const Leaf* leaf = find_leaf(address);
    return leaf == nullptr
               ? BlockEntry{}
               : BlockEntry(leaf->entries[cell(address)].load(std::memory_order_relaxed));
  }

  /// Starts loading an entry, so that a cache miss overlaps the wait for a lock or the driver.
  void prefetch(Address address) const {
    if (const Leaf* leaf = find_leaf(address)) {
      __builtin_prefetch(&leaf->entries[cell(address)]);
    }
  }

  // For covered addresses.
  [[nodiscard]] BlockEntry get(Address address) const { return slot(address).get(); }
  void set(Address address, BlockEntry entry) { slot(address).set(entry); }
  [[nodiscard]] Edges edges_of(Range range) {
    if (((range.start - kCell) ^ range.end) >> kLeafBits != 0) [[unlikely]] {
      return {slot(range.start - kCell), slot(range.start), slot(range.end - kCell),
              slot(range.end)};
    }
    auto& entries = leaf(range.start).entries;
    const size_t first = cell(range.start);
    const size_t after = cell(range.end);
    return {Slot(entries[first - 1]), Slot(entries[first]), Slot(entries[after - 1]),
            Slot(entries[after])};
  }
  void fill(Range range, BlockEntry entry) {
    for (Address at = range.start; at < range.end; at += kCell) {
      set(at, entry);
    }
  }

  /// Whether the pool has memory at home at this address, which may be any at all.
  [[nodiscard]] bool is_backed(Address address) const {
    const Leaf* leaf = find_leaf(address);
    return leaf != nullptr && leaf->backed[cell(address)].load(std::memory_order_relaxed);
  }
  void mark_backed(Range range, bool backed) {
    for (Address at = range.start; at < range.end; at += kCell) {
      leaf(at).backed[cell(at)].store(backed, std::memory_order_relaxed);
    }
  }

  /// Plain segments may be neighbours, but no block may span two.
  [[nodiscard]] bool starts_segment(Address address) const {
    return has_segments_.load(std::memory_order_relaxed) &&
           leaf(address).starts_segment[cell(address)].load(std::memory_order_relaxed);
  }
  void mark_segment(Address address, bool starts) {
    has_segments_.store(true, std::memory_order_relaxed);
    leaf(address).starts_segment[cell(address)].store(starts, std::memory_order_relaxed);
  }

 private:
  static constexpr unsigned kLeafBits = 32;
  static constexpr size_t kLeaves = size_t{1} << (48 - kLeafBits);
  static constexpr size_t kCellsPerLeaf = (size_t{1} << kLeafBits) / kCell;

  struct Leaf {
    std::array<std::atomic<uint64_t>, kCellsPerLeaf> entries;
    std::array<std::atomic<bool>, kCellsPerLeaf> starts_segment;
    std::array<std::atomic<bool>, kCellsPerLeaf> backed;
  };

  static size_t cell(Address address) { return address / kCell % kCellsPerLeaf; }
  [[nodiscard]] const Leaf* find_leaf(Address address) const {
    const size_t index = address >> kLeafBits;
    return index < kLeaves ? root_[index].load(std::memory_order_acquire) : nullptr;
  }
  [[nodiscard]] Leaf& leaf(Address address) const {
    return *root_[address >> kLeafBits].load(std::memory_order_relaxed);
  }

  [[nodiscard]] Slot slot(Address address) const {
    return Slot(leaf(address).entries[cell(address)]);
  }

  ZeroedArray<std::atomic<Leaf*>, kLeaves> root_;
  std::atomic<bool> has_segments_{false};
  std::list<ZeroedArray<Leaf, 1>> leaves_;
};

}  // namespace millpond::pool
