#include <millpond/device_memory_buffer.h>
#include <millpond/planned_memory.h>

#include <algorithm>
#include <bit>

#include "core/failure.h"
#include "runtime/built_in.h"

namespace millpond {

struct detail::PlannedArenas {
  std::shared_ptr<const std::vector<DeviceMemoryBuffer>> buffers;
  /// As much of each buffer as this plan needs.
  std::vector<Span<uint8_t>> spans;
  std::vector<Device> devices;
  std::vector<PlanPlacement> placements;
};

namespace {

Error check_placements(const Plan& plan) {
  for (size_t buffer = 0; buffer < plan.placements.size(); ++buffer) {
    const auto [memory, offset, size] = plan.placements[buffer];
    if (memory >= plan.arenas.size() || offset > plan.arenas[memory].size ||
        size > plan.arenas[memory].size - offset) {
      return fail(Error::InvalidArgument, "buffer %zu of the plan lies outside its arena", buffer);
    }
  }
  return Error::Ok;
}

// Widens `needs` so that it serves this plan too.
Error add_needs(const Plan& plan, std::vector<PlanArena>& needs) {
  for (size_t memory = 0; memory < plan.arenas.size(); ++memory) {
    PlanArena arena = plan.arenas[memory];
    if (!std::has_single_bit(arena.alignment)) {
      return fail(Error::InvalidArgument, "the alignment of memory %zu is not a power of two",
                  memory);
    }
    if (arena.device.index() == -1) {
      const Result<DeviceIndex> index = runtime::current_index(arena.device.type());
      MILLPOND_TRY(index.error());
      arena.device = {arena.device.type(), *index};
    }
    if (memory == needs.size()) {
      needs.push_back({arena.device, 0, DeviceAllocator::kDefaultAlignment});
    }
    PlanArena& need = needs[memory];
    if (need.device != arena.device) {
      return fail(Error::InvalidArgument, "the plans put memory %zu on different devices", memory);
    }
    need.size = std::max(need.size, arena.size);
    need.alignment = std::max(need.alignment, arena.alignment);
  }
  return Error::Ok;
}

Result<std::vector<DeviceMemoryBuffer>> allocate_all(const std::vector<PlanArena>& needs) {
  std::vector<DeviceMemoryBuffer> buffers;
  buffers.reserve(needs.size());
  for (const PlanArena& need : needs) {
    Result<DeviceMemoryBuffer> buffer = DeviceMemoryBuffer::create(
        need.size, need.device.type(), need.device.index(), need.alignment);
    if (!buffer.ok()) {
      return fail_in_driver(buffer.error(), last_driver_error(), "memory %zu, of %zu bytes: %s",
                            buffers.size(), need.size, last_error_message());
    }
    buffers.push_back(std::move(*buffer));
  }
  return buffers;
}

}  // namespace

Result<std::vector<PlannedMemory>> PlannedMemory::create_shared(Span<const Plan> plans) {
  return catch_host_exhaustion([&]() -> Result<std::vector<PlannedMemory>> {
    std::vector<PlanArena> needs;
    for (const Plan& plan : plans) {
      MILLPOND_TRY(check_placements(plan));
      MILLPOND_TRY(add_needs(plan, needs));
    }
    Result<std::vector<DeviceMemoryBuffer>> allocated = allocate_all(needs);
    MILLPOND_TRY(allocated.error());
    const auto buffers = std::make_shared<std::vector<DeviceMemoryBuffer>>(std::move(*allocated));

    std::vector<PlannedMemory> all;
    for (const Plan& plan : plans) {
      auto arenas = std::make_unique<detail::PlannedArenas>();
      arenas->buffers = buffers;
      arenas->placements = plan.placements;
      for (size_t memory = 0; memory < plan.arenas.size(); ++memory) {
        arenas->spans.push_back((*buffers)[memory].as_span().first(plan.arenas[memory].size));
        arenas->devices.push_back(needs[memory].device);
      }
      all.emplace_back().arenas_ = std::move(arenas);
    }
    return all;
  });
}

Result<PlannedMemory> PlannedMemory::create(const Plan& plan) {
  Result<std::vector<PlannedMemory>> all = create_shared({&plan, 1});
  MILLPOND_TRY(all.error());
  return std::move(all->front());
}

Result<PlannedMemory> PlannedMemory::create(Span<const size_t> sizes, Span<const Device> devices) {
  if (!devices.empty() && devices.size() != sizes.size()) {
    return fail(Error::InvalidArgument, "%zu devices were given for %zu arenas", devices.size(),
                sizes.size());
  }
  return catch_host_exhaustion([&] {
    Plan plan;
    for (size_t memory = 0; memory < sizes.size(); ++memory) {
      plan.arenas.push_back({devices.empty() ? Device() : devices[memory], sizes[memory]});
    }
    return create(plan);
  });
}

PlannedMemory::PlannedMemory() = default;
PlannedMemory::~PlannedMemory() = default;
PlannedMemory::PlannedMemory(PlannedMemory&& other) noexcept = default;
PlannedMemory& PlannedMemory::operator=(PlannedMemory&& other) noexcept = default;

HierarchicalAllocator PlannedMemory::allocator() const {
  return arenas_ != nullptr ? HierarchicalAllocator(arenas_->spans, arenas_->devices)
                            : HierarchicalAllocator(Span<const Span<uint8_t>>());
}

Result<void*> PlannedMemory::address(size_t buffer) const {
  const size_t count = arenas_ != nullptr ? arenas_->placements.size() : 0;
  if (buffer >= count) {
    return fail(Error::InvalidArgument, "there is no buffer %zu among the plan's %zu", buffer,
                count);
  }
  const PlanPlacement& placement = arenas_->placements[buffer];
  return arenas_->spans[placement.memory].data() + placement.offset;
}

}  // namespace millpond
