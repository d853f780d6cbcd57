#include "pool/address_directory.h"

#include <map>
#include <random>
#include <thread>

#include "support/checks.h"

namespace millpond::pool {
namespace {

constexpr size_t kUnit = 4 * kKiB;
// Far from any address that the process has.
constexpr Address kFarAway = Address{0x23} << 40;

const AddressOwner* owner_at(Address address) { return address_directory.find(address).owner; }

TEST(Directory, AgreesWithAListOfRangesOfAnySize) {
  std::array owners{AddressOwner(nullptr, 0), AddressOwner(nullptr, 1), AddressOwner(nullptr, 2)};
  std::map<Address, std::pair<Address, AddressOwner*>> model;
  const auto expected_at = [&](Address address) {
    const auto after = model.upper_bound(address);
    return after != model.begin() && address < std::prev(after)->second.first
               ? std::prev(after)->second.second
               : nullptr;
  };
  std::mt19937_64 random(3);
  for (int step = 0; step < 3000; ++step) {
    const size_t unit = kUnit << random() % 3 * 9;
    const Address start = kFarAway + random() % 700 * unit;
    const Range range{start, start + (1 + random() % 600) * (random() % 2 == 0 ? unit : kUnit)};
    const auto next = model.lower_bound(start);
    if (expected_at(start) == nullptr && (next == model.end() || next->first >= range.end)) {
      model[start] = {range.end, &owners.at(random() % owners.size())};
      address_directory.add(range, *model[start].second, AddressKind::kRegion);
      ASSERT_EQ(address_directory.find(start).kind, AddressKind::kRegion);
    } else if (next != model.end()) {
      address_directory.remove({next->first, next->second.first});
      model.erase(next);
    }
    for (const Address address :
         {start - 1, start, start + range.size() / 2, range.end - 1, range.end}) {
      ASSERT_EQ(owner_at(address), expected_at(address)) << step;
    }
  }
  for (const auto& [start, rest] : model) {
    address_directory.remove({start, rest.first});
    ASSERT_EQ(owner_at(start), nullptr);
  }
}

TEST(Directory, KeepsABlockWhoseNeighbourInTheSameUnitHasGone) {
  AddressOwner owner(nullptr, 0);
  const Address middle = kFarAway - 8 * kGranule + 512;
  address_directory.add({middle - 2 * kGranule, middle}, owner, AddressKind::kTracked);
  address_directory.add({middle, middle + 256}, owner, AddressKind::kTracked);
  address_directory.remove({middle - 2 * kGranule, middle});
  EXPECT_EQ(owner_at(middle), &owner);
  EXPECT_EQ(owner_at(middle - kGranule), nullptr);
}

TEST(Directory, HasNoOwnerPastTheAddressSpace) {
  EXPECT_EQ(owner_at(UINTPTR_MAX), nullptr);
  EXPECT_EQ(owner_at(0), nullptr);
}

TEST(Directory, TakesNeighbouringRangesFromSeveralThreads) {
  std::array owners{AddressOwner(nullptr, 0), AddressOwner(nullptr, 1)};
  const auto range_of = [](size_t granule, size_t side) {
    const Address start = kFarAway + (Address{2} << 40) + granule * kGranule + side * kUnit;
    return Range{start, start + kUnit};
  };
  constexpr size_t kGranules = 2000;
  const auto add_all = [&](size_t side) {
    for (size_t granule = 0; granule < kGranules; ++granule) {
      address_directory.add(range_of(granule, side), owners.at(side), AddressKind::kHome);
    }
  };
  std::thread other(add_all, 1);
  add_all(0);
  other.join();
  for (size_t index = 0; index < 2 * kGranules; ++index) {
    const Range range = range_of(index / 2, index % 2);
    ASSERT_EQ(owner_at(range.start), &owners.at(index % 2));
    address_directory.remove(range);
  }
}

}  // namespace
}  // namespace millpond::pool
