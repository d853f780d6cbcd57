// PyTorch's allocator interface, call by call.

#include <c10/cuda/CUDAGuard.h>
#include <millpond/detail/sharing_calls.h>
#include <millpond/tags.h>
#include <pthread.h>

#include <algorithm>
#include <optional>

#include "install.h"
#include "library_memory.h"
#include "pool_state.h"
#include "settings.h"
#include "sharing.h"
#include "snapshot.h"
#include "tensor_memory.h"
#include "uncached.h"

namespace millpond::torch {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::MempoolId_t;
using caching::SnapshotInfo;

constinit Uncached uncached;

bool deallocate(void* data) {
  return TensorMemory::instance().deallocate(data) || uncached.deallocate(data);
}

// Runs in destructors. A block that cannot be freed safely is leaked.
void delete_block(void* data) noexcept {
  if (is_forked) [[unlikely]] {
    return;
  }
  try {
    TORCH_CHECK(deallocate(data), data, " is not a live block");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "millpond: a tensor could not be freed: %s\n", error.what());
  }
}

class Allocator final : public CUDAAllocator {
 public:
  explicit Allocator(CUDAAllocator& native) : native_(native) {}

  std::string name() override { return "millpond"; }
  void init(int device_count) override {
    if (device_count_.exchange(device_count) == 0 && device_count != 0) {
      pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
      uncached.read_environment();
      watch_settings();
    }
  }
  bool initialized() override { return device_count_ != 0; }

  // Blocks.
  c10::DataPtr allocate(size_t nbytes) override {
    const c10::cuda::CUDAStream stream = current_stream();
    std::optional<TagScope> untagged;
    if (detail::is_tagging() && is_for_every_model(__builtin_return_address(0), nbytes))
        [[unlikely]] {
      untagged.emplace(nullptr);
    }
    void* data = allocate_on(stream, nbytes);
    return {data, data, &delete_block, stream.device()};
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &delete_block; }
  void* raw_alloc(size_t nbytes) override { return allocate_on(current_stream(), nbytes); }
  void* raw_alloc_with_stream(size_t nbytes, cudaStream_t stream) override {
    return allocate_on(memory_.streams.stream_for(stream, c10::cuda::current_device()), nbytes);
  }
  void raw_delete(void* data) override {
    TORCH_CHECK(deallocate(data), "invalid device pointer: ", data);
  }
  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& data, c10::cuda::CUDAStream stream) override {
    // Memory from elsewhere, such as a DLPack producer's, is its owner's to order.
    if (data.get() != nullptr && data.get_deleter() == &delete_block) {
      TORCH_CHECK(memory_.books.record_stream(data.get(), stream) || uncached.has_been_used(),
                  "record_stream: the tensor's memory has been freed");
    }
  }
  void* getBaseAllocation(void* data, size_t* size) override {
    const size_t bytes = live_block(data).size();
    if (size != nullptr) {
      *size = bytes;
    }
    return data;
  }
  void enable(bool on) override { uncached.set_wanted(!on); }
  [[nodiscard]] bool isEnabled() const override { return !uncached.is_wanted(); }

  // Other processes.
  caching::ShareableHandle shareIpcHandle(void* data) override {
    const size_t bytes = live_block(data).size();
    memory_.note_sent_tensor();
    return share(data, bytes);
  }
  std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
    return open_shared(handle, native_);
  }

  // Copies.
  void copy_data(void* dst, const void* src, size_t nbytes) const override {
    C10_CUDA_CHECK(cudaMemcpyAsync(dst, src, nbytes, cudaMemcpyDeviceToDevice,
                                   c10::cuda::getCurrentCUDAStream()));
  }
  cudaError_t memcpyAsync(void* dst, int dst_device, const void* src, int src_device, size_t nbytes,
                          cudaStream_t stream, bool has_peer_access) override {
    return has_peer_access || dst_device == src_device
               ? cudaMemcpyAsync(dst, src, nbytes, cudaMemcpyDeviceToDevice, stream)
               : cudaMemcpyPeerAsync(dst, dst_device, src, src_device, nbytes, stream);
  }
  void enablePeerAccess(c10::DeviceIndex peer, c10::DeviceIndex owner) override {
    if (checked(device_info(checked_device(owner))).virtual_memory) {
      check(enable_peer_access(cuda_device(owner), checked_device(peer)));
      check(detail::grant_open_blocks(owner));
    }
    check(detail::cover_peer(owner, peer));
    // For all other memory, such as what it has mapped of a sender's expandable segments.
    started(native_).enablePeerAccess(peer, owner);
  }

  // Limits.
  void emptyCache(MempoolId_t pool) override {
    memory_.let_go(pool);
    for (c10::DeviceIndex device = 0; pool == MempoolId_t{} && device < device_count_; ++device) {
      if (memory_.has_used(device)) {
        // PyTorch's own would call cudaFree, and programs may rely on its wait.
        if (const PoolStats stats = checked(pool_stats(cuda_device(device)));
            stats.cached_bytes + stats.pending_bytes != 0) {
          wait_for_device(device);
          memory_.books.count_event(device, &DeviceStats::num_sync_all_streams);
        }
        check(detail::trim_device(device));
        if (memory_.history.is_recording()) {
          memory_.history.catch_up(device, memory_.history.gather(RecordContext::ALL));
        }
      }
    }
  }
  void setMemoryFraction(double fraction, c10::DeviceIndex index) override {
    TORCH_CHECK(0 <= fraction && fraction <= 1, "the fraction ", fraction, " is not from 0 to 1");
    checked_device(index);
    memory_.begin_use(index);
    memory_.settle(WaitingRoom::Effort::kWait);
    set_limit(index, fraction);
  }
  double getMemoryFraction(c10::DeviceIndex index) override {
    const Device device = checked_device(index);
    memory_.begin_use(index);
    return std::min(1.0, static_cast<double>(checked(pool_stats(device)).limit_bytes) /
                             static_cast<double>(checked(device_info(device)).total_bytes));
  }
  // cuDNN's benchmark sizes its workspace by this. Pages move, so all free bytes count as one hole.
  void cacheInfo(c10::DeviceIndex index, size_t* largest) override {
    const Device device = checked_device(index);
    const PoolStats stats = checked(pool_stats(device));
    const size_t growth =
        std::min(checked(device_info(device)).free_bytes, stats.limit_bytes - stats.reserved_bytes);
    *largest = std::max(*largest, growth + stats.cached_bytes + stats.pending_bytes);
  }
  void attachOutOfMemoryObserver(OutOfMemoryObserver observer) override {
    memory_.out_of_memory.add_observer(std::move(observer));
  }
#if MILLPOND_TORCH_SINCE(12)
  // For a policy of PyTorch's own allocator, so there is never anything to tell.
  void attachOomRejectionObserver(caching::OomRejectionObserver /*observer*/) override {}
#endif

  // Statistics.
  DeviceStats getDeviceStats(c10::DeviceIndex index) override {
    return memory_.books.stats(index, reserved_on(index), memory_.waiting_blocks());
  }
  void resetPeakStats(c10::DeviceIndex index) override {
    const Device device = checked_device(index);
    memory_.books.reset_peaks(index);
    check(memory_.has_used(index) ? reset_peak_stats(device) : Error::Ok);
  }
  void resetAccumulatedStats(c10::DeviceIndex index) override {
    memory_.books.reset_totals(index, reserved_on(index));
  }
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(
      c10::DeviceIndex /*device*/) override {
    return {};
  }

  // Private pools.
  void createOrIncrefPool(c10::DeviceIndex device, MempoolId_t pool,
                          std::shared_ptr<CUDAAllocator> source) override {
    memory_.begin_use(device);
    memory_.pools.retain(device, pool, source);
  }
  void setUseOnOOM(c10::DeviceIndex device, MempoolId_t pool, bool on) override {
    memory_.pools.set_lends(device, pool, on);
  }
  void setNoSplit(c10::DeviceIndex device, MempoolId_t pool) override {
    memory_.pools.stop_splitting(device, pool);
  }
  void beginAllocateToPool(c10::DeviceIndex device, MempoolId_t pool,
                           PrivatePools::Filter filter) override {
    memory_.settle(WaitingRoom::Effort::kNoDeviceFence);
    memory_.captures.route_begins(device, pool, filter);
    memory_.pools.begin_route(device, pool, std::move(filter));
  }
  void endAllocateToPool(c10::DeviceIndex device, MempoolId_t pool) override {
    memory_.pools.end_route(device, pool);
    memory_.captures.route_ends(device, pool);
  }
#if MILLPOND_TORCH_SINCE(13)
  void markCaptureBegin(c10::DeviceIndex device) override {
    memory_.captures.capture_has_begun(device);
  }
  void markCaptureEnd(c10::DeviceIndex /*device*/) override {
    memory_.captures.forget_failed(false);
  }
#endif
  void releasePool(c10::DeviceIndex device, MempoolId_t pool) override {
    memory_.pools.release(device, pool);
  }
  int getPoolUseCount(c10::DeviceIndex device, MempoolId_t pool) override {
    return memory_.pools.users(device, pool);
  }
  std::shared_ptr<AllocatorState> getCheckpointState(c10::DeviceIndex device,
                                                     MempoolId_t pool) override {
    return take_checkpoint(device, pool);
  }
  CheckpointDelta setCheckpointPoolState(c10::DeviceIndex /*device*/,
                                         std::shared_ptr<AllocatorState> checkpoint) override {
    return rewind_to(checkpoint.get(), &delete_block);
  }
  bool checkPoolLiveAllocations(c10::DeviceIndex device, MempoolId_t pool,
                                const std::unordered_set<void*>& expected) override {
    return holds_exactly(device, pool, expected);
  }

  // History.
  SnapshotInfo snapshot(MempoolId_t pool, bool with_history) override {
    return take_snapshot(pool, with_history);
  }
  bool isHistoryEnabled() override { return memory_.history.is_recording(); }
  void recordHistory(bool on, caching::CreateContextFn gather, size_t most_entries,
                     RecordContext when, bool clears,
                     const std::vector<std::string>& skipped) override {
    History::Settings settings{on, gather, when, most_entries};
    for (const std::string& action : skipped) {
      settings.skipped.set(c10::CachingDeviceAllocator::parseTraceEntryAction(action));
    }
    const auto count = static_cast<c10::DeviceIndex>(device_count_);
    for (c10::DeviceIndex device = 0; device < count; ++device) {
      if (memory_.has_used(device)) {
        memory_.history.catch_up(device, nullptr);
      }
    }
    memory_.history.configure(settings, clears);
  }
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override {
    TORCH_CHECK(c10::utils::check_env(kRegisterAll) != true, kRegisterAll,
                " would have NCCL register pages that Millpond moves; unset it");
    memory_.history.add_tracker(std::move(tracker));
  }
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) override {
    memory_.history.annotate(fields);
  }
  void pushCompileContext(std::string& name) override { History::push_compile_context(name); }
  void popCompileContext() override { History::pop_compile_context(); }
  void setUserMetadata(const std::string& text) override { History::set_user_metadata(text); }
  std::string getUserMetadata() override { return History::user_metadata(); }
#if MILLPOND_TORCH_SINCE(12)
  Context getContextForPointer(const void* inside) override {
    const std::optional<Block> block = memory_.books.find_holding(inside);
    return block ? block->context : nullptr;
  }
#endif
#if MILLPOND_TORCH_SINCE(14)
  bool supportsUserMetadata() override { return true; }
  void annotateMemory(const void* data, const std::string& text) override {
    Block block = live_block(data);
    block.context = memory_.history.gather(RecordContext::ALLOC);
    const std::string before = History::user_metadata();
    History::set_user_metadata(text);
    memory_.history.record(TraceEntry::ANNOTATE, block);
    History::set_user_metadata(before);
  }
#endif

 private:
  static constexpr const char* kRegisterAll = "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK";

  void* allocate_on(c10::cuda::CUDAStream stream, size_t nbytes) {
    return uncached.is_on() && nbytes != 0 ? uncached.allocate(nbytes)
                                           : memory_.allocate(nbytes, stream);
  }

  Block live_block(const void* data) {
    std::optional<Block> block = memory_.books.find(data);
    TORCH_CHECK(block, "invalid device pointer: ", data);
    return *std::move(block);
  }

  detail::Reserved reserved_on(c10::DeviceIndex index) const {
    checked_device(index);
    return memory_.has_used(index) ? checked(detail::reserved_on(index)) : detail::Reserved{};
  }

  // Asking the runtime for the current device is a good part of a hit.
  [[nodiscard]] c10::cuda::CUDAStream current_stream() const {
    return c10::cuda::getCurrentCUDAStream(device_count_.load(std::memory_order_relaxed) == 1 ? 0
                                                                                              : -1);
  }

  Device checked_device(c10::DeviceIndex index) const {
    TORCH_CHECK(0 <= index && index < device_count_, "Invalid device argument ", int{index},
                ": did you call init?");
    return cuda_device(index);
  }

  /// PyTorch's own.
  CUDAAllocator& native_;
  TensorMemory& memory_ = TensorMemory::instance();
  std::atomic<int> device_count_{0};
};

}  // namespace
}  // namespace millpond::torch

bool millpond_install_in_torch() noexcept {
  auto& slot = c10::cuda::CUDACachingAllocator::allocator;
  static auto* const ours = new millpond::torch::Allocator(*slot.load());
  if (slot.load() != ours && slot.load()->initialized()) {
    return false;
  }
  slot.store(ours);
  c10::SetAllocator(c10::DeviceType::CUDA, ours);
  return true;
}
