// Every public declaration that needs no other project's headers.

#include <millpond/adapters/pmr.h>
#include <millpond/millpond.h>

#include "pin.h"

using namespace millpond;

namespace {

static_assert(Error::Ok == Error{0x00} && Error::Internal == Error{0x01} &&
              Error::InvalidState == Error{0x02} && Error::NotSupported == Error{0x10} &&
              Error::InvalidArgument == Error{0x12} && Error::NotFound == Error{0x20} &&
              Error::MemoryAllocationFailed == Error{0x21} && sizeof(Error) == 4);
static_assert(DeviceType::CPU == DeviceType{0} && DeviceType::CUDA == DeviceType{1});
static_assert(Access::ReadWrite == Access{0} && Access::ReadOnly == Access{1});
static_assert(Contents::Keep == Contents{0} && Contents::Drop == Contents{1});
static_assert(Threads::This == Threads{0} && Threads::All == Threads{1});
static_assert(Residence::Device == Residence{0} && Residence::Host == Residence{1});
static_assert(Overflow::Never == Overflow{0} && Overflow::NewMemory == Overflow{1} &&
              Overflow::AllMemory == Overflow{2});
static_assert(kNumDeviceTypes >= 2 && kNoLimit == SIZE_MAX);
static_assert(kMaxPlanBuffers >= 10'000'000 && kMaxPlanBytes >= size_t{1} << 62);
static_assert(DeviceAllocator::kDefaultAlignment == 256);
static_assert(MemoryAllocator::kDefaultAlignment == alignof(void*));

static_assert(std::is_same_v<DeviceIndex, int32_t> && std::is_same_v<Span<int>, std::span<int>>);
static_assert(std::is_same_v<Result<int>::value_type, int>);
static_assert(std::is_same_v<LogHandler, void (*)(Error, const char*, void*)>);
static_assert(std::is_same_v<OutOfMemoryHandler, bool (*)(const OutOfMemoryReport&, void*)>);

static_assert(Device() == DeviceType::CPU &&
              Device(DeviceType::CUDA) == Device(DeviceType::CUDA, 0));
static_assert(std::is_convertible_v<CUstream_st*, Stream> &&
              std::is_default_constructible_v<Stream>);
static_assert(std::is_convertible_v<Error, Result<int>> && std::is_convertible_v<int, Result<int>>);
static_assert(std::is_constructible_v<TagScope, const char*>);
static_assert(std::is_constructible_v<TagScope, const char*, Threads>);
static_assert(std::is_constructible_v<MemoryAllocator, size_t, uint8_t*> &&
              std::is_copy_assignable_v<MemoryAllocator> && !std::is_final_v<MemoryAllocator>);
static_assert(std::is_constructible_v<HierarchicalAllocator, Span<Span<uint8_t>>> &&
              std::is_constructible_v<HierarchicalAllocator, Span<Span<uint8_t>>, Span<Device>> &&
              std::is_constructible_v<HierarchicalAllocator, uint32_t, MemoryAllocator*> &&
              std::is_copy_assignable_v<HierarchicalAllocator>);
static_assert(kMoveOnly<BoundStream> && kMoveOnly<DeviceMemoryBuffer> && kMoveOnly<GraphArena> &&
              kMoveOnly<GrowableBuffer> && kMoveOnly<PlannedMemory> && kMoveOnly<SharedBuffer>);

/// These five are all that a subclass must ever write.
class OwnAllocator final : public DeviceAllocator {
  Result<void*> allocate(size_t, DeviceIndex, size_t) override { return Error::NotSupported; }
  void deallocate(void*, DeviceIndex) override {}
  Error copy_host_to_device(void*, const void*, size_t, DeviceIndex) override { return Error::Ok; }
  Error copy_device_to_host(void*, const void*, size_t, DeviceIndex) override { return Error::Ok; }
  [[nodiscard]] DeviceType device_type() const override { return DeviceType::CPU; }
};

// The arguments that may be left out.
template <typename Allocator = DeviceAllocator>
constexpr bool kHasDefaults = requires(Allocator& allocator, BoundStream bound,
                                       MemoryAllocator bump, SharedBuffer shared, Stream stream) {
  allocator.allocate(1, 0);
  allocator.allocate_async(1, 0, stream);
  allocator.allocate_host(1);
  bound.allocate(1);
  bump.allocate(1);
  shared.export_descriptors();
  SharedBuffer::import_descriptors({});
  DeviceMemoryBuffer::create(1, DeviceType::CPU);
  DeviceMemoryBuffer::create(1, allocator);
  DeviceMemoryBuffer::create_async(1, DeviceType::CPU, 0, stream);
  DeviceMemoryBuffer::create_async(1, allocator, 0, stream);
  PlannedMemory::create(Span<const size_t>());
  plan_memory({});
  set_log_handler(nullptr);
  set_out_of_memory_handler({}, nullptr);
};
static_assert(kHasDefaults<>);

void pin_values() {
  pin<const char*(Error) noexcept>(&to_string);
  pin<const char*() noexcept>(&last_error_message);
  pin<int() noexcept>(&last_driver_error);
  pin<void(LogHandler, void*) noexcept>(&set_log_handler);
  pin<bool() const>(&Result<int>::ok);
  pin<Error() const>(&Result<int>::error);
  pin<int&()>(&Result<int>::get);
  pin<const int&() const>(&Result<int>::get);
  pin<int&()&>(&Result<int>::operator*);
  pin<const int&() const&>(&Result<int>::operator*);
  pin<int && () &&>(&Result<int>::operator*);
  pin<int*()>(&Result<int>::operator->);
  pin<const int*() const>(&Result<int>::operator->);
  pin<DeviceType() const>(&Device::type);
  pin<DeviceIndex() const>(&Device::index);
  pin<bool() const>(&Device::is_cpu);
  pin<CUstream_st*() const>(&Stream::handle);
}

void pin_allocators() {
  using Blocking = Error(void*, const void*, size_t, DeviceIndex);
  using Queued = Error(void*, const void*, size_t, DeviceIndex, Stream);
  pin<Result<void*>(size_t, DeviceIndex, size_t)>(&DeviceAllocator::allocate);
  pin<void(void*, DeviceIndex)>(&DeviceAllocator::deallocate);
  pin<DeviceType() const>(&DeviceAllocator::device_type);
  pin<Result<void*>(size_t, DeviceIndex, Stream, size_t)>(&DeviceAllocator::allocate_async);
  pin<void(void*, DeviceIndex, Stream)>(&DeviceAllocator::deallocate_async);
  pin<Error(void*, DeviceIndex, Stream)>(&DeviceAllocator::declare_use);
  pin<Result<void*>(size_t, size_t)>(&DeviceAllocator::allocate_host);
  pin<void(void*)>(&DeviceAllocator::deallocate_host);
  pin<Blocking>(&DeviceAllocator::copy_host_to_device);
  pin<Blocking>(&DeviceAllocator::copy_device_to_host);
  pin<Blocking>(&DeviceAllocator::copy_device_to_device);
  pin<Queued>(&DeviceAllocator::copy_host_to_device_async);
  pin<Queued>(&DeviceAllocator::copy_device_to_host_async);
  pin<Queued>(&DeviceAllocator::copy_device_to_device_async);
  pin<Error(Span<const Copy>, DeviceIndex)>(&DeviceAllocator::copy_host_to_device_batch);
  pin<Error(Span<const Copy>, DeviceIndex)>(&DeviceAllocator::copy_device_to_host_batch);
  pin<Error(void*, const char*, uint64_t, size_t, DeviceIndex)>(
      &DeviceAllocator::copy_file_to_device);
  pin<Error(Span<const FileCopy>, DeviceIndex)>(&DeviceAllocator::copy_file_to_device_batch);

  pin<DeviceAllocatorRegistry&()>(&DeviceAllocatorRegistry::instance);
  pin<void(DeviceType, DeviceAllocator*)>(&DeviceAllocatorRegistry::register_allocator);
  pin<void(DeviceAllocator*)>(&DeviceAllocatorRegistry::register_allocator);
  pin<DeviceAllocator*(DeviceType)>(&DeviceAllocatorRegistry::get_allocator);
  pin<void(DeviceType, DeviceAllocator*)>(&register_device_allocator);
  pin<void(DeviceAllocator*)>(&register_device_allocator);
  pin<DeviceAllocator*(DeviceType)>(&get_device_allocator);

  pin<Result<BoundStream>(Device, Stream)>(&BoundStream::bind);
  pin<Result<void*>(size_t, size_t)>(&BoundStream::allocate);
  pin<void(void*)>(&BoundStream::deallocate);
  pin<void()>(&BoundStream::begin_capture);
  pin<void()>(&BoundStream::end_capture);
  pin<Result<GraphArena>(Device)>(&GraphArena::create);
  pin<Error(Stream)>(&GraphArena::attach);

  pin<void*(size_t, size_t)>(&MemoryAllocator::allocate);
  pin<uint8_t*() const>(&MemoryAllocator::base_address);
  pin<size_t() const>(&MemoryAllocator::size);
  pin<void()>(&MemoryAllocator::reset);
  pin<size_t() const>(&MemoryAllocator::used_size);
  pin<size_t() const>(&MemoryAllocator::free_size);
  pin<int*(size_t)>(&MemoryAllocator::allocateInstance<int>);
  pin<int*(size_t, size_t)>(&MemoryAllocator::allocateList<int>);
  pin<Result<void*>(uint32_t, size_t, size_t) const>(&HierarchicalAllocator::get_offset_address);
  pin<Span<const Device>() const>(&HierarchicalAllocator::planned_buffer_devices);

  pin<std::pmr::memory_resource*() noexcept>(&cpu_resource);
  pin<std::pmr::memory_resource*() noexcept>(&pinned_resource);
}

void pin_buffers() {
  using Made = Result<DeviceMemoryBuffer>;
  pin<Made(size_t, DeviceType, DeviceIndex, size_t)>(&DeviceMemoryBuffer::create);
  pin<Made(size_t, DeviceAllocator&, DeviceIndex, size_t)>(&DeviceMemoryBuffer::create);
  pin<Made(size_t, DeviceType, DeviceIndex, Stream, size_t)>(&DeviceMemoryBuffer::create_async);
  pin<Made(size_t, DeviceAllocator&, DeviceIndex, Stream, size_t)>(
      &DeviceMemoryBuffer::create_async);
  pin<void*() const>(&DeviceMemoryBuffer::data);
  pin<size_t() const>(&DeviceMemoryBuffer::size);
  pin<Device() const>(&DeviceMemoryBuffer::device);
  pin<Span<uint8_t>() const>(&DeviceMemoryBuffer::as_span);

  pin<Result<GrowableBuffer>(size_t, Device)>(&GrowableBuffer::create);
  pin<Error(size_t)>(&GrowableBuffer::resize);
  pin<void*() const>(&GrowableBuffer::data);
  pin<size_t() const>(&GrowableBuffer::size);
  pin<size_t() const>(&GrowableBuffer::capacity);
  pin<Device() const>(&GrowableBuffer::device);

  pin<Result<SharedBuffer>(size_t, Device)>(&SharedBuffer::create);
  pin<Result<SharedBuffer>(Span<const int>, Access)>(&SharedBuffer::import_descriptors);
  pin<Result<std::vector<int>>(Access) const>(&SharedBuffer::export_descriptors);
  pin<void*() const>(&SharedBuffer::data);
  pin<size_t() const>(&SharedBuffer::size);
  pin<Device() const>(&SharedBuffer::device);
  pin<Access() const>(&SharedBuffer::access);
}

void pin_controls() {
  pin<DeviceIndex(DeviceType) noexcept>(&device_count);
  pin<Result<DeviceInfo>(Device) noexcept>(&device_info);
  pin<Result<PoolStats>(Device) noexcept>(&pool_stats);
  pin<Result<PoolStats>() noexcept>(&pinned_stats);
  pin<Error(Device) noexcept>(&reset_peak_stats);
  pin<Error(Device) noexcept>(&trim);
  pin<Error(Device, size_t) noexcept>(&set_memory_limit);
  pin<Error(Device, bool) noexcept>(&set_throttle);
  pin<Error(size_t) noexcept>(&set_pinned_cache_limit);
  pin<Error(Device, Device) noexcept>(&enable_peer_access);
  pin<Error(Device) noexcept>(&enable_rdma);
  pin<Error(Device, OutOfMemoryHandler, void*) noexcept>(&set_out_of_memory_handler);

  pin<Error(const char*) noexcept>(&set_current_tag);
  pin<const char*() noexcept>(&current_tag);
  pin<Error() const>(&TagScope::error);
  pin<Error(Device, const char*, Contents) noexcept>(&sleep_tag);
  pin<Error(Device, const char*) noexcept>(&wake_tag);
  pin<Result<PoolStats>(Device, const char*) noexcept>(&tag_stats);
  pin<Error(const char*) noexcept>(&begin_tag_for_all_threads);
  pin<Error(const char*) noexcept>(&end_tag_for_all_threads);
  pin<Error(Device, const char*, Residence) noexcept>(&move_tag);
  pin<Error(Device, const char*, Overflow) noexcept>(&set_tag_overflow);
  pin<Error(Device, size_t) noexcept>(&set_host_limit);
  pin<Error(const char*) noexcept>(&start_trace);
  pin<Error() noexcept>(&stop_trace);
  pin<Error(const char*) noexcept>(&start_trace_with_stacks);
}

void pin_planning() {
  pin<Result<Plan>(const PlanProblem&, const PlanOptions&) noexcept>(&plan_memory);
  pin<Error(const PlanProblem&, const Plan&) noexcept>(&check_plan);
  pin<Result<PlannedMemory>(const Plan&)>(&PlannedMemory::create);
  pin<Result<PlannedMemory>(Span<const size_t>, Span<const Device>)>(&PlannedMemory::create);
  pin<Result<std::vector<PlannedMemory>>(Span<const Plan>)>(&PlannedMemory::create_shared);
  pin<HierarchicalAllocator() const>(&PlannedMemory::allocator);
  pin<Result<void*>(size_t) const>(&PlannedMemory::address);
}

bool pool_structs_are_kept() {
  Copy copy;
  FileCopy file;
  DeviceInfo info;
  PoolStats stats;
  OutOfMemoryReport report;
  return has_fields<void*, const void*, size_t>(copy.dst, copy.src, copy.nbytes) &&
         has_fields<void*, const char*, uint64_t, size_t>(file.dst, file.path, file.offset,
                                                          file.nbytes) &&
         has_fields<const char*, size_t, size_t, bool, const char*>(
             info.name, info.total_bytes, info.free_bytes, info.virtual_memory,
             info.fallback_reason) &&
         has_fields<size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t, uint64_t,
                    uint64_t, uint64_t, size_t>(
             stats.live_bytes, stats.peak_live_bytes, stats.reserved_bytes,
             stats.peak_reserved_bytes, stats.cached_bytes, stats.pending_bytes, stats.graph_bytes,
             stats.limit_bytes, stats.allocations, stats.memory_calls, stats.fence_calls,
             stats.asleep_bytes) &&
         has_fields<size_t, size_t, size_t>(stats.host_bytes, stats.peak_host_bytes,
                                            stats.host_limit_bytes) &&
         has_fields<Device, size_t, size_t, PoolStats, uint32_t>(
             report.device, report.requested_bytes, report.device_free_bytes, report.stats,
             report.retries);
}

bool problem_structs_are_kept() {
  using std::optional;
  using std::vector;
  PlanGap gap;
  PlanAlias alias;
  PlanBuffer buffer;
  PlanMemory memory;
  PlanProblem problem;
  PlanOptions options;
  return has_fields<int64_t, int64_t, size_t, size_t>(gap.lower, gap.upper, gap.window_start,
                                                      gap.window_end) &&
         has_fields<size_t, size_t>(alias.parent, alias.offset) &&
         has_fields<int64_t, int64_t, size_t, size_t, std::string, optional<size_t>,
                    optional<size_t>, vector<PlanGap>, optional<uint32_t>, double,
                    optional<PlanAlias>>(buffer.lower, buffer.upper, buffer.size, buffer.alignment,
                                         buffer.name, buffer.offset, buffer.hint, buffer.gaps,
                                         buffer.memory, buffer.weight, buffer.alias) &&
         has_fields<Device, optional<size_t>, std::string>(memory.device, memory.capacity,
                                                           memory.name) &&
         has_fields<vector<PlanBuffer>, vector<PlanMemory>>(problem.buffers, problem.memories) &&
         has_fields<double, optional<uint64_t>, unsigned, bool,
                    std::function<bool(const PlanProgress&)>>(
             options.time_limit_seconds, options.work_budget, options.threads, options.first_fit,
             options.progress) &&
         buffer.alignment == 1 && options.time_limit_seconds == 10 && !options.first_fit;
}

bool plan_structs_are_kept() {
  PlanProgress progress;
  PlanArena arena;
  PlanPlacement place;
  Plan plan;
  return has_fields<uint32_t, size_t, size_t, double>(
             progress.memory, progress.arena_bytes, progress.lower_bound_bytes, progress.seconds) &&
         has_fields<Device, size_t, size_t, size_t>(arena.device, arena.size, arena.alignment,
                                                    arena.lower_bound_bytes) &&
         has_fields<uint32_t, size_t, size_t>(place.memory, place.offset, place.size) &&
         has_fields<std::vector<PlanArena>, std::vector<PlanPlacement>, bool>(
             plan.arenas, plan.placements, plan.optimal) &&
         place == PlanPlacement();
}

}  // namespace

int main() {
  const OwnAllocator allocator;
  pin_values();
  pin_allocators();
  pin_buffers();
  pin_controls();
  pin_planning();
  return pool_structs_are_kept() && problem_structs_are_kept() && plan_structs_are_kept() ? 0 : 1;
}
