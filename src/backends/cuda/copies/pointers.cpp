#include "backends/cuda/copies/pointers.h"

#include "backends/cpu/cpu_device.h"
#include "backends/cuda/memory/pinned.h"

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
  const Range range{to_address(pointer), to_address(pointer) + size};
  Memory memory = Memory::kUnknown;
  const auto try_pool = [&](pool::DevicePool* pool, Memory kind) {
    const Result<bool> found =
        pool != nullptr && memory == Memory::kUnknown ? pool->check_range(range, writes) : false;
    memory = *found ? kind : memory;
    return found.error();
  };
  MILLPOND_TRY(try_pool(&device_.pool, Memory::kOwnDevice));
  MILLPOND_TRY(try_pool(started_pinned_pool(), Memory::kPinned));
  // The user may have registered it, so the driver is still asked.
  MILLPOND_TRY(try_pool(cpu::started_cpu_pool(), Memory::kUnknown));
  for (DeviceIndex index = 0; index < driver().device_count; ++index) {
    if (CudaDevice* other = started_device(index); other != nullptr && other != &device_) {
      MILLPOND_TRY(try_pool(&other->pool, Memory::kOtherDevice));
    }
  }
  return memory;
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
