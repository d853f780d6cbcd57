#include "backends/cuda/memory/pinned.h"

#include "backends/cuda/contexts.h"
#include "backends/cuda/cuda_device.h"
#include "backends/cuda/memory/pinned_pages.h"
#include "core/lazy.h"

namespace millpond::cuda {
namespace {

using backend::EventHandle;

/// Any device may be using host memory, so one event here is one on each device in use.
class HostFences final : public backend::StreamlessFences {
 public:
  /// `context` is the one that callers are likeliest to be in.
  explicit HostFences(CUcontext context = nullptr) : context_(context) {}

  [[nodiscard]] const std::atomic<backend::Health>& health() const override {
    return cuda::health();
  }
  Error halt_reason() override { return cuda::halt_reason(); }

  Result<EventHandle> create_event(backend::Domain /*domain*/) override {
    return EventHandle{new Events{}};
  }
  void destroy_event(EventHandle event) override {
    const std::unique_ptr<Events> events(static_cast<Events*>(event));
    all_of(event, [](DeviceFences& fences, EventHandle each) {
      fences.destroy_event(each);
      return true;
    });
  }

  // A failure part way only moves some events later, which still covers what they did.
  Error record_device(EventHandle event) override {
    for (DeviceIndex index = 0; index < cuda_device_count(); ++index) {
      const Result<DeviceFences*> fences = fences_if_active(index);
      MILLPOND_TRY(fences.error());
      if (*fences == nullptr) {
        continue;
      }
      EventHandle& each = (*static_cast<Events*>(event))[static_cast<size_t>(index)];
      if (each == nullptr) {
        const Result<EventHandle> made = (*fences)->create_event(nullptr);
        MILLPOND_TRY(made.error());
        each = *made;
      }
      MILLPOND_TRY((*fences)->record_device(each));
    }
    return Error::Ok;
  }

  Error cover_calling_context() override {
    const Result<Context> current = current_context(context_);
    if (current->kind != Context::Kind::kCreated) {
      return current.error();
    }
    const Result<CudaDevice*> device = cuda_device(-1);
    return device.ok() ? (*device)->fences.cover_calling_context() : device.error();
  }

  bool is_done(EventHandle event) override {
    return all_of(event,
                  [](DeviceFences& fences, EventHandle each) { return fences.is_done(each); });
  }
  Error wait_on_host(EventHandle event) override {
    const bool waited = all_of(event, [](DeviceFences& fences, EventHandle each) {
      return fences.wait_on_host(each) == Error::Ok;
    });
    return waited ? Error::Ok : last_error();
  }

  bool knows_of_capture() override {
    for (DeviceIndex index = 0; index < cuda_device_count(); ++index) {
      CudaDevice* device = started_device(index);
      if (device != nullptr && device->fences.knows_of_capture()) {
        return true;
      }
    }
    return false;
  }

 private:
  using Events = std::array<EventHandle, kMaxDevices>;

  // Null for a device with no context: it has no work, and starting it would cost it memory.
  static Result<DeviceFences*> fences_if_active(DeviceIndex index) {
    if (started_device(index) == nullptr) {
      unsigned flags = 0;
      int active = 0;
      MILLPOND_TRY(check(driver().primary_ctx_get_state(index, &flags, &active),
                         "cuDevicePrimaryCtxGetState"));
      if (active == 0) {
        return nullptr;
      }
    }
    const Result<CudaDevice*> device = cuda_device(index);
    MILLPOND_TRY(device.error());
    return &(*device)->fences;
  }

  template <typename Test>
  static bool all_of(EventHandle event, Test test) {
    for (DeviceIndex index = 0; index < cuda_device_count(); ++index) {
      const EventHandle each = (*static_cast<Events*>(event))[static_cast<size_t>(index)];
      if (each != nullptr && !test(started_device(index)->fences, each)) {
        return false;
      }
    }
    return true;
  }

  CUcontext context_;
};

struct PinnedMemory {
  PinnedMemory(const pool::Options& options, CUcontext primary)
      : context(primary),
        pages(primary, pool_in_child),
        fences(primary),
        pool(options, pages, nullptr, fences) {}

  CUcontext context;
  PinnedPages pages;
  HostFences fences;
  pool::DevicePool pool;
};

constinit Lazy<PinnedMemory> pinned;

pool::DevicePool* started_pinned_pool() {
  return backend::started_pools.find_pinned(DeviceType::CUDA);
}

[[gnu::destructor]] void report_pinned_leaks() {
  if (pool::DevicePool* pool = started_pinned_pool()) {
    pool->report_leaks();
  }
}

}  // namespace

Error trim_pinned() noexcept {
  if (pool::DevicePool* pool = started_pinned_pool()) {
    MILLPOND_TRY(pool->trim());
  }
  // Unpinning may wait for the whole device, which a capture forbids.
  if (HostFences().knows_of_capture()) {
    return Error::Ok;
  }
  for (DeviceIndex index = 0; index < cuda_device_count(); ++index) {
    if (CudaDevice* device = started_device(index)) {
      MILLPOND_TRY(device->transfers.staging().trim());
    }
  }
  return Error::Ok;
}

CUctx_st* pinned_context() noexcept {
  const PinnedMemory* memory = pinned.peek();
  return memory != nullptr ? memory->context : nullptr;
}

Error detach_pinned(CUctx_st* ending) noexcept {
  pool::DevicePool* pool = started_pinned_pool();
  if (pool == nullptr) {
    return Error::Ok;
  }
  const bool is_its_own = ending == pinned_context();
  MILLPOND_TRY(is_its_own ? pool->trim() : Error::Ok);
  MILLPOND_TRY(pool->drop_events());
  if (is_its_own) {
    backend::started_pools.set_pinned(DeviceType::CUDA, nullptr);
  }
  return Error::Ok;
}

Result<pool::DevicePool*> pinned_pool(DeviceIndex index) noexcept {
  if (pool::DevicePool* pool = started_pinned_pool()) {
    return pool;
  }
  const Result<CudaDevice*> device = cuda_device(index);
  MILLPOND_TRY(device.error());
  const Result<PinnedMemory*> memory = pinned.get([&]() -> Result<std::unique_ptr<PinnedMemory>> {
    Result<pool::Options> options = pool::options_from_environment(DeviceType::CUDA);
    MILLPOND_TRY(options.error());
    options->source = pool::Source::kPinned;
    options->limit = kNoLimit;
    return std::make_unique<PinnedMemory>(*options, (*device)->context);
  });
  MILLPOND_TRY(memory.error());
  backend::started_pools.set_pinned(DeviceType::CUDA, &(*memory)->pool);
  return &(*memory)->pool;
}

}  // namespace millpond::cuda
