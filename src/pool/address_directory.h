#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "core/range.h"

namespace millpond::pool {

class DevicePool;

/// What the directory knows of a heap. Every one that is in it is a `Heap`.
class alignas(8) AddressOwner {
 public:
  AddressOwner(DevicePool* pool, size_t number) : pool_(pool), number_(number) {}

  [[nodiscard]] DevicePool* pool() const { return pool_; }
  /// 0 for a device's main heap; otherwise its tag's.
  [[nodiscard]] size_t number() const { return number_; }

 private:
  DevicePool* const pool_;
  const size_t number_;
};

/// Where its owner keeps the facts about an address.
enum class AddressKind : uint8_t {
  /// In the block map: the home range, or a plain segment.
  kHome = 1,
  /// Among the tracked blocks: an alias window, or a block of debug mode.
  kTracked,
  kRegion,
};

/// Says which heap of the process has an address. It is a radix tree whose nodes are never freed,
/// and no call takes a lock. Owners add ranges that do not overlap.
///
/// It knows units of 4 KiB. So for an address beside a range that is not so aligned it may name
/// that range's owner, even after the removal; the owner has the last word.
class AddressDirectory {
 public:
  struct Entry {
    /// Null if no heap has the address.
    AddressOwner* owner = nullptr;
    AddressKind kind{};
    /// The owner's.
    size_t number = 0;
  };

  [[nodiscard]] Entry find(Address address) const noexcept {
    uintptr_t value =
        address >> kTopBits == 0 ? root_[address >> kRootShift].load(std::memory_order_acquire) : 0;
    for (const unsigned shift : {kRootShift - kNodeBits, kRootShift - 2 * kNodeBits}) {
      if (!is_node(value)) {
        break;
      }
      value = node_at(value)[(address >> shift) % kNodeSize].load(std::memory_order_acquire);
    }
    return {static_cast<AddressOwner*>(to_pointer(value & kOwnerMask)),
            static_cast<AddressKind>(value & kKindMask), value >> kNumberShift};
  }

  /// Throws std::bad_alloc, having added nothing; but never for a range that was there before.
  void add(Range range, AddressOwner& owner, AddressKind kind);
  void remove(Range range) noexcept;

 private:
  static constexpr unsigned kTopBits = 48;
  /// The root is wide, as a tagged free looks here; only the parts in use cost memory.
  static constexpr unsigned kRootShift = 30;
  static constexpr unsigned kNodeBits = 9;
  static constexpr size_t kNodeSize = size_t{1} << kNodeBits;
  static constexpr size_t kUnit = 4 * kKiB;
  static constexpr uintptr_t kKindMask = 7;
  static constexpr unsigned kNumberShift = 56;
  static constexpr uintptr_t kOwnerMask = (uintptr_t{1} << kNumberShift) - 1 - kKindMask;
  /// A slot holds 0, a node, or an owner with its number and a kind.
  using Slot = std::atomic<uintptr_t>;
  using Node = std::array<Slot, kNodeSize>;

  static bool is_node(uintptr_t value) { return (value & kKindMask) == 0 && value != 0; }
  static Node& node_at(uintptr_t value) { return *static_cast<Node*>(to_pointer(value)); }
  static void fill(std::span<Slot> node, unsigned shift, Range range, uintptr_t value);
  void fill(Range range, uintptr_t value);

  std::array<Slot, size_t{1} << (kTopBits - kRootShift)> root_{};
};

[[gnu::visibility("hidden")]] extern constinit AddressDirectory address_directory;

}  // namespace millpond::pool
