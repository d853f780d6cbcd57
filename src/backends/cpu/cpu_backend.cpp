#include <pthread.h>

#include "backend/backend.h"
#include "backend/started_pools.h"
#include "backends/cpu/cpu_allocator.h"
#include "backends/cpu/plain_backup.h"
#include "backends/host_memory.h"
#include "core/lazy.h"
#include "pool/device/device_pool.h"

namespace millpond::cpu {
namespace {

/// The host queues no work, so every event is done as soon as it is recorded.
class InstantFences final : public backend::StreamlessFences {
 public:
  [[nodiscard]] const std::atomic<backend::Health>& health() const override { return health_; }
  Error halt_reason() override { return Error::Internal; }
  Result<backend::EventHandle> create_event(backend::Domain /*domain*/) override { return this; }
  void destroy_event(backend::EventHandle /*event*/) override {}
  Error record_device(backend::EventHandle /*event*/) override { return Error::Ok; }
  bool is_done(backend::EventHandle /*event*/) override { return true; }
  Error wait_on_host(backend::EventHandle /*event*/) override { return Error::Ok; }
  bool knows_of_capture() override { return false; }

 private:
  std::atomic<backend::Health> health_{backend::Health::kGood};
};

struct CpuDevice {
  explicit CpuDevice(const pool::Options& options)
      : pool(options, pages, &virtual_pages, fences, &backup) {}

  backends::HostPages pages;
  backends::HostVirtualPages virtual_pages;
  InstantFences fences;
  PlainBackup backup;
  pool::DevicePool pool;
};

constinit Lazy<CpuDevice> device;

void before_fork() {
  device.lock_for_fork();
  if (CpuDevice* started = device.peek()) {
    started->pool.lock_all();
  }
}

void after_fork() {
  if (CpuDevice* started = device.peek()) {
    started->pool.unlock_all();
  }
  device.unlock_after_fork();
}

[[gnu::constructor]] void survive_fork() { pthread_atfork(before_fork, after_fork, after_fork); }

// Runs after the program's static objects have been destroyed.
[[gnu::destructor]] void report_cpu_leaks() {
  if (CpuDevice* started = device.peek()) {
    started->pool.report_leaks();
  }
}

Result<std::unique_ptr<CpuDevice>> start() {
  const Result<pool::Options> options = pool::options_from_environment(DeviceType::CPU);
  MILLPOND_TRY(options.error());
  return std::make_unique<CpuDevice>(*options);
}

class CpuBackend final : public backend::Backend {
 public:
  constexpr CpuBackend() : Backend({}) {}

  DeviceIndex count() noexcept override { return 1; }

  Result<DeviceIndex> resolve_index(DeviceIndex index) noexcept override {
    MILLPOND_TRY(start_pool(index).error());
    return 0;
  }

  Result<DeviceInfo> info(DeviceIndex index) noexcept override {
    MILLPOND_TRY(start_pool(index).error());
    CpuDevice& started = *device.peek();
    return DeviceInfo{"CPU", started.pages.total_bytes(), started.pages.free_bytes(),
                      started.pool.uses_virtual_memory(), started.pool.fallback_reason()};
  }

  DeviceAllocator* allocator() noexcept override { return &cpu_allocator(); }

  Result<pool::DevicePool*> start_pool(DeviceIndex index) noexcept override {
    if (index != 0 && index != -1) {
      return fail(Error::InvalidArgument, "there is no CPU device %d; its index is 0", index);
    }
    if (pool::DevicePool* pool = backend::started_pools.find({DeviceType::CPU, index})) {
      return pool;
    }
    const Result<CpuDevice*> started = device.get(start);
    MILLPOND_TRY(started.error());
    backend::started_pools.add(DeviceType::CPU, 1, (*started)->pool);
    return &(*started)->pool;
  }
};

constinit CpuBackend the_backend;

}  // namespace

backend::Backend& backend_instance() noexcept { return the_backend; }

}  // namespace millpond::cpu
