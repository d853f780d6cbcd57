// PyTorch's interface for pinned memory, call by call.

#include <ATen/core/CachingHostAllocator.h>
#include <millpond/detail/pinned_calls.h>

#include "install.h"
#include "pinned_memory.h"
#include "tensor_memory.h"

namespace millpond::torch {
namespace {

PinnedMemory& pinned_memory() {
  static auto* const memory = new PinnedMemory(TensorMemory::instance().streams);
  return *memory;
}

// Runs in destructors. A block that cannot be freed safely is leaked.
void delete_pinned_block(void* data) noexcept {
  try {
    if (data != nullptr && !is_forked) {
      pinned_memory().deallocate(data);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "millpond: a pinned tensor could not be freed: %s\n", error.what());
  }
}

void add_to(c10::CachingAllocator::Stat& sum, const c10::CachingAllocator::Stat& more) {
  sum = {sum.current + more.current, sum.peak + more.peak, sum.allocated + more.allocated,
         sum.freed + more.freed};
}

void add_to(c10::CachingAllocator::DurationStat& sum,
            const c10::CachingAllocator::DurationStat& more) {
  const bool has_both = sum.min != 0 && more.min != 0;
  sum = {sum.total + more.total, std::max(sum.max, more.max),
         has_both ? std::min(sum.min, more.min) : sum.min + more.min, sum.count + more.count};
}

/// The pinned tensors that belong to a graph or a private pool stay with PyTorch's own allocator.
class HostAllocator final : public at::HostAllocator {
 public:
  explicit HostAllocator(at::HostAllocator& native) : native_(native) {}

  c10::DataPtr allocate(size_t nbytes) override {
    if (is_for_native() || is_capturing(c10::cuda::getCurrentCUDAStream())) {
      return native_.allocate(nbytes);
    }
    void* data = memory_.allocate(nbytes);
    return {data, data, &delete_pinned_block, c10::DeviceType::CPU};
  }
  void copy_data(void* dst, const void* src, size_t nbytes) const override {
    default_copy_data(dst, src, nbytes);
  }
  bool record_event(void* data, void* context, c10::Stream stream) override {
    return memory_.record_stream(data, c10::cuda::CUDAStream(stream)) ||
           native_.record_event(data, context, stream);
  }
  void empty_cache() override {
    native_.empty_cache();
    memory_.empty_cache();
  }

  at::HostStats get_stats() override {
    at::HostStats all = native_.get_stats();
    const PinnedMemory::Stats own = memory_.stats();
    add_to(all.active_requests, own.blocks);
    add_to(all.active_bytes, own.block_bytes);
    add_to(all.allocations, own.segments);
    add_to(all.allocated_bytes, own.segment_bytes);
    add_to(all.host_alloc_time, own.pinning);
    add_to(all.host_free_time, own.unpinning);
    all.num_host_alloc += own.segments.allocated;
    all.num_host_free += own.segments.freed;
    return all;
  }
  void reset_accumulated_stats() override {
    native_.reset_accumulated_stats();
    memory_.reset_totals();
  }
  void reset_peak_stats() override {
    native_.reset_peak_stats();
    memory_.reset_peaks();
  }

  void begin_allocate_to_pool(c10::MempoolId_t pool,
                              std::function<bool(c10::Stream)> filter) override {
    native_.begin_allocate_to_pool(pool, std::move(filter));
  }
  void end_allocate_to_pool(c10::MempoolId_t pool) override { native_.end_allocate_to_pool(pool); }
  void release_pool(c10::MempoolId_t pool) override { native_.release_pool(pool); }

#if MILLPOND_TORCH_SINCE(14)
  void record_history(bool on, c10::CachingDeviceAllocator::CreateContextFn gather,
                      size_t most_entries, RecordContext when, bool clears) override {
    native_.record_history(on, gather, most_entries, when, clears);
    has_history_ = on;
  }
  [[nodiscard]] bool is_history_enabled() const override { return native_.is_history_enabled(); }
  std::vector<at::HostSegmentInfo> get_segments() override { return native_.get_segments(); }
  std::vector<TraceEntry> get_traces() override { return native_.get_traces(); }
  void record_external_register(void* start, size_t size) override {
    native_.record_external_register(start, size);
  }
  void record_external_unregister(void* start) override {
    native_.record_external_unregister(start);
  }
#endif
#if MILLPOND_TORCH_SINCE(16)
  void create_pool(c10::MempoolId_t pool) override { native_.create_pool(pool); }
  bool retain_pool(c10::MempoolId_t pool) override { return native_.retain_pool(pool); }
  bool is_host_mem_pool(c10::MempoolId_t pool) override { return native_.is_host_mem_pool(pool); }
  int get_pool_use_count(c10::MempoolId_t pool) override {
    return native_.get_pool_use_count(pool);
  }
  void begin_allocate_current_thread_to_pool(c10::MempoolId_t pool) override {
    native_.begin_allocate_current_thread_to_pool(pool);
    ++thread_routes;
  }
  void end_allocate_current_thread_to_pool(c10::MempoolId_t pool) override {
    native_.end_allocate_current_thread_to_pool(pool);
    --thread_routes;
  }
#endif

 private:
  [[nodiscard]] bool is_for_native() const { return thread_routes != 0 || has_history_; }

  static inline thread_local int thread_routes = 0;
  at::HostAllocator& native_;
  PinnedMemory& memory_ = pinned_memory();
  /// That of pinned memory, which only PyTorch's own allocator keeps.
  std::atomic<bool> has_history_{false};
};

}  // namespace
}  // namespace millpond::torch

const char* millpond_serve_torch_pinned_memory() noexcept {
  const millpond::Result<bool> is_wanted = millpond::detail::wants_pinned_memory();
  // Also for what a sleep pins, as a loader forks its workers.
  millpond::detail::share_pinned_with_children();
  if (*is_wanted) {
    static auto* const ours = new millpond::torch::HostAllocator(*at::getHostAllocator(at::kCUDA));
    at::setHostAllocator(at::kCUDA, ours);
  }
  return is_wanted.ok() ? nullptr : millpond::last_error_message();
}
