#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "pool/range.h"

namespace millpond::pool {

using LaneId = uint16_t;
struct Slab;

/// Describes the block at a cell. Only the holder of a lane's lock writes or removes a tag that
/// names that lane, so a tag read under the lock that it names is the truth.
class Tag {
 public:
  enum Kind : uint8_t {
    kNone,
    kLive,  ///< First cell of a block that a caller holds; the lane is the one that counts it.
    kHeld,  ///< First cell of a block that the slow path keeps a record of.
    kFree,  ///< First and last cell of a block in a lane's heap.
    kSlab,  ///< Every cell of a slab.
  };

  Tag() = default;
  static Tag live(LaneId lane, size_t size) { return {kLive, lane, size / kCell}; }
  static Tag held(size_t size) { return {kHeld, 0, size / kCell}; }
  static Tag free(LaneId lane, uint32_t node) { return {kFree, lane, node}; }
  static Tag of_slab(LaneId lane, const Slab* slab) { return {kSlab, lane, to_address(slab) >> 4}; }

  [[nodiscard]] Kind kind() const { return static_cast<Kind>(bits_ & 7); }
  [[nodiscard]] LaneId lane() const { return static_cast<LaneId>(bits_ >> 3); }
  [[nodiscard]] bool is(Kind kind, LaneId lane) const {
    return (bits_ & ((1U << kPayloadShift) - 1)) == Tag(kind, lane, 0).bits_;
  }
  [[nodiscard]] size_t size() const { return (bits_ >> kPayloadShift) * kCell; }
  [[nodiscard]] uint32_t node() const { return static_cast<uint32_t>(bits_ >> kPayloadShift); }
  [[nodiscard]] Slab* slab() const {
    return static_cast<Slab*>(to_pointer(bits_ >> kPayloadShift << 4));
  }
  friend bool operator==(Tag, Tag) = default;

 private:
  friend class TagTable;
  static constexpr unsigned kPayloadShift = 19;

  explicit Tag(uint64_t bits) : bits_(bits) {}
  Tag(Kind kind, LaneId lane, uint64_t payload)
      : bits_(kind | uint64_t{lane} << 3 | payload << kPayloadShift) {}

  uint64_t bits_ = 0;
};

/// A tag for each cell of the address space, in a two-level table that is mapped lazily. It is how
/// a free finds its block and its neighbours with no links between lanes.
class TagTable {
 public:
  /// The place of one tag.
  class Slot {
   public:
    explicit Slot(std::atomic<uint64_t>& bits) : bits_(&bits) {}
    [[nodiscard]] Tag get() const { return Tag(bits_->load(std::memory_order_relaxed)); }
    void set(Tag tag) const { bits_->store(tag.bits_, std::memory_order_relaxed); }

   private:
    std::atomic<uint64_t>* bits_;
  };

  /// The first and last cells of a range, and those just outside it.
  struct Edges {
    Slot before, first, last, after;
  };

  TagTable();
  ~TagTable();
  TagTable(const TagTable&) = delete;
  TagTable& operator=(const TagTable&) = delete;

  /// Makes room for the range and the cell on either side. Throws std::bad_alloc. One call at a
  /// time.
  void cover(Range range);

  /// For any address at all.
  [[nodiscard]] Tag find(Address address) const {
    const Leaf* leaf = find_leaf(address);
    return leaf == nullptr ? Tag{} : Tag(leaf->tags[cell(address)].load(std::memory_order_relaxed));
  }

  /// Starts loading a tag, so that a cache miss overlaps the wait for a lock or the driver.
  void prefetch(Address address) const {
    if (const Leaf* leaf = find_leaf(address)) {
      __builtin_prefetch(&leaf->tags[cell(address)]);
    }
  }

  // For covered addresses.
  [[nodiscard]] Tag get(Address address) const { return slot(address).get(); }
  void set(Address address, Tag tag) { slot(address).set(tag); }
  [[nodiscard]] Edges edges_of(Range range) {
    if (((range.start - kCell) ^ range.end) >> kLeafBits != 0) [[unlikely]] {
      return {slot(range.start - kCell), slot(range.start), slot(range.end - kCell),
              slot(range.end)};
    }
    auto& tags = leaf(range.start).tags;
    const size_t first = cell(range.start);
    const size_t after = cell(range.end);
    return {Slot(tags[first - 1]), Slot(tags[first]), Slot(tags[after - 1]), Slot(tags[after])};
  }
  void fill(Range range, Tag tag) {
    for (Address at = range.start; at < range.end; at += kCell) {
      set(at, tag);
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
    std::array<std::atomic<uint64_t>, kCellsPerLeaf> tags;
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

  [[nodiscard]] Slot slot(Address address) const { return Slot(leaf(address).tags[cell(address)]); }

  std::atomic<Leaf*>* root_;
  std::atomic<bool> has_segments_{false};
  std::vector<Leaf*> leaves_;
};

}  // namespace millpond::pool
