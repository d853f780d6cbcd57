#include <millpond/adapters/pmr.h>
#include <millpond/bound_stream.h>
#include <millpond/c_api.h>

#include <iostream>
#include <iterator>

#include "rig.h"
#include "roster.h"
#include "suites/adapter_races.h"
#include "suites/pool_pairs.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr const char* kExecuTorchModule = "executorch_adapter";

template <DeviceType kType>
Figures pmr(const Setting& /*setting*/, double seconds) {
  auto& resource = opaque(kType == DeviceType::CPU ? *cpu_resource() : *pinned_resource());
  return race_pairs(seconds, host_pair(kType), [&resource] {
    resource.deallocate(resource.allocate(kPairBytes), kPairBytes);
  });
}

millpond_device_t to_c(Device device) {
  return {static_cast<millpond_device_type_t>(device.type()), device.index()};
}

void check_c(millpond_error_t error) { check(static_cast<Error>(error)); }

Figures c_plain(const Setting& setting, double seconds) {
  return race_pairs(seconds, plain_pair(setting), [device = to_c(setting.device)] {
    void* block = nullptr;
    check_c(millpond_allocate(&block, kPairBytes, 0, device));
    millpond_deallocate(block, device);
  });
}

Figures c_stream(const Setting& setting, double seconds) {
  return race_pairs(seconds, stream_pair(setting),
                    [device = to_c(setting.device), stream = setting.streams[0]] {
                      void* block = nullptr;
                      check_c(millpond_allocate_async(&block, kPairBytes, 0, device, stream));
                      millpond_deallocate_async(block, device, stream);
                    });
}

Figures c_bound(const Setting& setting, double seconds) {
  BoundStream pool = value_of(BoundStream::bind(setting.device, setting.streams[0]));
  millpond_bound_stream_t* bound = nullptr;
  check_c(millpond_bound_stream_bind(&bound, to_c(setting.device), setting.streams[0]));
  Figures figures = race_pairs(
      seconds, [&pool] { pool.deallocate(value_of(pool.allocate(kPairBytes))); },
      [bound] {
        void* block = nullptr;
        check_c(millpond_bound_stream_allocate(bound, &block, kPairBytes, 0));
        millpond_bound_stream_deallocate(bound, block);
      });
  millpond_bound_stream_destroy(bound);
  return figures;
}

#if MILLPOND_HAS_CUDA
Figures c_external(const Setting& setting, double seconds) {
  return race_pairs(seconds, plain_pair(setting), [] {
    void* block = millpond_gpu_external_alloc(kPairBytes);
    check(block != nullptr ? Error::Ok : Error::MemoryAllocationFailed);
    millpond_gpu_external_free(block);
  });
}
#endif

Figures executorch(const Setting& setting, double seconds) {
  const auto prepare =
      reinterpret_cast<PairRace (*)()>(load_entry(kExecuTorchModule, "prepare_race"));
  return prepare()(setting, seconds);
}

std::vector<AdapterRace> races_on([[maybe_unused]] Device device) {
  std::vector<AdapterRace> races = {{"c", "C, no stream", c_plain},
                                    {"c-stream", "C, stream", c_stream},
                                    {"c-bound", "C, bound stream", c_bound},
                                    {"pmr-cpu", "std::pmr, CPU", pmr<DeviceType::CPU>}};
#if MILLPOND_HAS_CUDA
  if (!device.is_cpu()) {
    races.push_back({"c-external", "C, for ONNX Runtime", c_external});
    races.push_back({"pmr-pinned", "std::pmr, pinned", pmr<DeviceType::CUDA>});
    std::ranges::copy(cuda_adapter_races(), std::back_inserter(races));
  }
#endif
  if (has_module(kExecuTorchModule)) {
    races.push_back({"executorch", "ExecuTorch", executorch});
  }
  return races;
}

Figures measure_adapters(const Cell& cell, const Options& options) {
  const Rig rig(options.device, 1);
  for (const AdapterRace& race : races_on(options.device)) {
    if (race.name == cell.workload) {
      return race.run(rig.setting(), options.duration_seconds);
    }
  }
  throw std::runtime_error("there is no adapter named " + cell.workload);
}

void run_adapters(const Options& options, Report& report) {
  std::cout << "## Adapters\n\n";
  if (!has_module(kExecuTorchModule)) {
    std::cout << "ExecuTorch's is left out, as the build did not find its package.\n\n";
  }
  std::vector<Workload> workloads;
  for (const AdapterRace& race : races_on(options.device)) {
    workloads.push_back({race.name, race.label});
  }
  const Grid grid(kAdapterSuite.name, workloads, {kAdapters}, options);
  grid.print(
      "Each cell: median ns per allocate + free of 4 KiB in the pool's own call, and through the "
      "adapter; the median of their ratio.",
      {{"pool_ns", 1}, {"adapter_ns", 1}, {"ratio", 3}}, Grid::Means::Omit);
  add_outcomes(report, grid);
  report.targets.push_back({"Adapters: worst time over the pool's own call", Goal::AtMost, 1.10,
                            grid.worst(kAdapters, "ratio")});
}

}  // namespace

const Suite kAdapterSuite = {"adapters", run_adapters, measure_adapters};

}  // namespace millpond::bench
