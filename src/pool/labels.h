#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "pool/range.h"

namespace millpond::pool {

using LaneId = uint16_t;
struct Slab;

/// Describes the block at a cell. Only the holder of a lane's lock writes or removes a label that
/// names that lane, so a label read under the lock that it names is the truth.
class Label {
 public:
  enum Kind : uint8_t {
    kNone,
    kLive,  ///< First cell of a block that a caller holds; the lane is the one that counts it.
    kHeld,  ///< First cell of a block that the slow path keeps a record of.
    kFree,  ///< First and last cell of a block in a lane's heap.
    kSlab,  ///< Every cell of a slab.
  };

  Label() = default;
  static Label live(LaneId lane, size_t size) { return {kLive, lane, size / kCell}; }
  static Label held(size_t size) { return {kHeld, 0, size / kCell}; }
  static Label free(LaneId lane, uint32_t node) { return {kFree, lane, node}; }
  static Label of_slab(LaneId lane, const Slab* slab) {
    return {kSlab, lane, to_address(slab) >> 4};
  }

  [[nodiscard]] Kind kind() const { return static_cast<Kind>(bits_ & 7); }
  [[nodiscard]] LaneId lane() const { return static_cast<LaneId>(bits_ >> 3); }
  [[nodiscard]] bool is(Kind kind, LaneId lane) const {
    return (bits_ & ((1U << kPayloadShift) - 1)) == Label(kind, lane, 0).bits_;
  }
  [[nodiscard]] size_t size() const { return (bits_ >> kPayloadShift) * kCell; }
  [[nodiscard]] uint32_t node() const { return static_cast<uint32_t>(bits_ >> kPayloadShift); }
  [[nodiscard]] Slab* slab() const {
    return static_cast<Slab*>(to_pointer(bits_ >> kPayloadShift << 4));
  }
  friend bool operator==(Label, Label) = default;

 private:
  friend class LabelTable;
  static constexpr unsigned kPayloadShift = 19;

  explicit Label(uint64_t bits) : bits_(bits) {}
  Label(Kind kind, LaneId lane, uint64_t payload)
      : bits_(kind | uint64_t{lane} << 3 | payload << kPayloadShift) {}

  uint64_t bits_ = 0;
};

/// A label for each cell of the address space, in a two-level table that is mapped lazily. It is
/// how a free finds its block and its neighbours with no links between lanes.
class LabelTable {
 public:
  /// The place of one label.
  class Slot {
   public:
    explicit Slot(std::atomic<uint64_t>& bits) : bits_(&bits) {}
    [[nodiscard]] Label get() const { return Label(bits_->load(std::memory_order_relaxed)); }
    void set(Label label) const { bits_->store(label.bits_, std::memory_order_relaxed); }

   private:
    std::atomic<uint64_t>* bits_;
  };

  /// The first and last cells of a range, and those just outside it.
  struct Edges {
    Slot before, first, last, after;
  };

  LabelTable();
  ~LabelTable();
  LabelTable(const LabelTable&) = delete;
  LabelTable& operator=(const LabelTable&) = delete;

  /// Makes room for the range and the cell on either side. Throws std::bad_alloc. One call at a
  /// time.
  void cover(Range range);

  /// For any address at all.
  [[nodiscard]] Label find(Address address) const {
    const Leaf* leaf = find_leaf(address);
    return leaf == nullptr ? Label{}
                           : Label(leaf->labels[cell(address)].load(std::memory_order_relaxed));
  }

  /// Starts loading a label, so that a cache miss overlaps the wait for a lock or the driver.
  void prefetch(Address address) const {
    if (const Leaf* leaf = find_leaf(address)) {
      __builtin_prefetch(&leaf->labels[cell(address)]);
    }
  }

  // For covered addresses.
  [[nodiscard]] Label get(Address address) const { return slot(address).get(); }
  void set(Address address, Label label) { slot(address).set(label); }
  [[nodiscard]] Edges edges_of(Range range) {
    if (((range.start - kCell) ^ range.end) >> kLeafBits != 0) [[unlikely]] {
      return {slot(range.start - kCell), slot(range.start), slot(range.end - kCell),
              slot(range.end)};
    }
    auto& labels = leaf(range.start).labels;
    const size_t first = cell(range.start);
    const size_t after = cell(range.end);
    return {Slot(labels[first - 1]), Slot(labels[first]), Slot(labels[after - 1]),
            Slot(labels[after])};
  }
  void fill(Range range, Label label) {
    for (Address at = range.start; at < range.end; at += kCell) {
      set(at, label);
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
    std::array<std::atomic<uint64_t>, kCellsPerLeaf> labels;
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
    return Slot(leaf(address).labels[cell(address)]);
  }

  std::atomic<Leaf*>* root_;
  std::atomic<bool> has_segments_{false};
  std::vector<Leaf*> leaves_;
};

}  // namespace millpond::pool
