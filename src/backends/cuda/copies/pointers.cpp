#include "backends/cuda/copies/pointers.h"

#include "backends/pools.h"

namespace millpond::cuda {
namespace {

struct Facts {
  unsigned type = 0;
  int device = -1;
  Range allocation;
};

// A pointer that the driver does not know gives type 0, and no error.
Result<Facts> ask_driver(Address address) {
  Facts facts;
  CUdeviceptr range_start = 0;
  size_t range_size = 0;
  CUdeviceptr mapping_start = 0;
  size_t mapping_size = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,       CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,  CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, CU_POINTER_ATTRIBUTE_MAPPING_SIZE};
  std::array<void*, attributes.size()> values{&facts.type, &facts.device,  &range_start,
                                              &range_size, &mapping_start, &mapping_size};
  MILLPOND_TRY(check(
      driver().pointer_get_attributes(attributes.size(), attributes.data(), values.data(), address),
      "cuPointerGetAttributes"));
  facts.allocation = {range_start, range_start + range_size};
  // For virtual memory the range is the whole reservation, mapped or not.
  if (facts.type == CU_MEMORYTYPE_DEVICE) {
    facts.allocation = facts.allocation.overlap({mapping_start, mapping_start + mapping_size});
  }
  return facts;
}

}  // namespace

Result<DeviceIndex> device_of(const void* pointer) {
  const Result<Facts> facts = ask_driver(to_address(pointer));
  MILLPOND_TRY(facts.error());
  return facts->device;
}

Result<Memory> RangeChecker::check(const void* pointer, size_t size, bool writes) const {
  const Result<backends::RangeOwner> owner = backends::check_copy_range(
      device_.pool, {to_address(pointer), to_address(pointer) + size}, writes);
  MILLPOND_TRY(owner.error());
  switch (*owner) {
    case backends::RangeOwner::kOwnDevice:
      return Memory::kOwnDevice;
    case backends::RangeOwner::kPinnedPool:
      return Memory::kPinned;
    case backends::RangeOwner::kOtherDevice:
      return Memory::kOtherDevice;
    // The user may have registered the CPU's memory, so the driver is still asked.
    case backends::RangeOwner::kCpuPool:
    case backends::RangeOwner::kNoPool:
      break;
  }
  return Memory::kUnknown;
}

Result<Memory> RangeChecker::resolve(const void* pointer, size_t size, Memory known) {
  const Range range{to_address(pointer), to_address(pointer) + size};
  if (known != Memory::kUnknown) {
    return known;
  }
  if (last_allocation_.contains(range)) {
    return Memory::kOwnDevice;
  }
  const Result<Facts> facts = ask_driver(range.start);
  MILLPOND_TRY(facts.error());
  if (facts->type == 0) {
    return Memory::kPageable;
  }
  if (facts->type == CU_MEMORYTYPE_HOST) {
    if (facts->allocation.contains(range)) {
      return Memory::kPinned;
    }
    const Result<Facts> last = ask_driver(range.end - 1);
    MILLPOND_TRY(last.error());
    const bool whole =
        last->type == CU_MEMORYTYPE_HOST && last->allocation.start == facts->allocation.start;
    return whole ? Memory::kPinned : Memory::kPageable;
  }
  if (facts->device != device_.ordinal || !facts->allocation.contains(range)) {
    return Memory::kOtherDevice;
  }
  last_allocation_ = facts->allocation;
  return Memory::kOwnDevice;
}

}  // namespace millpond::cuda
