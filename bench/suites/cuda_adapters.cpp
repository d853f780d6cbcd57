// The adapters are left to find the current device, as hosts leave them; the pool is told it.

#include <millpond/adapters/cccl.h>
#include <millpond/adapters/nve.h>
#include <millpond/adapters/thrust.h>

#include "suites/adapter_races.h"
#include "suites/pool_pairs.h"

namespace millpond::bench {
namespace {

void check_status(cudaError_t status) {
  if (status != cudaSuccess) [[unlikely]] {
    throw std::runtime_error(last_error_message());
  }
}

nve::Allocator& nve_allocator() {
  static NveAllocator allocator;
  return opaque<nve::Allocator>(allocator);
}

Figures nve_plain(const Setting& setting, double seconds) {
  return race_pairs(seconds, plain_pair(setting), [&nve = nve_allocator()] {
    void* block = nullptr;
    check_status(nve.device_allocate(&block, kPairBytes));
    check_status(nve.device_free(block));
  });
}

Figures nve_stream(const Setting& setting, double seconds) {
  return race_pairs(seconds, stream_pair(setting),
                    [&nve = nve_allocator(), stream = setting.streams[0]] {
                      void* block = nullptr;
                      check_status(nve.device_allocate_async(&block, kPairBytes, stream));
                      check_status(nve.device_free_async(block, stream));
                    });
}

Figures nve_host(const Setting& /*setting*/, double seconds) {
  return race_pairs(seconds, host_pair(DeviceType::CUDA), [&nve = nve_allocator()] {
    void* block = nullptr;
    check_status(nve.host_allocate(&block, kPairBytes));
    check_status(nve.host_free(block));
  });
}

Figures cccl_plain(const Setting& setting, double seconds) {
  return race_pairs(seconds, plain_pair(setting), [resource = CcclResource()] {
    resource.deallocate_sync(resource.allocate_sync(kPairBytes), kPairBytes);
  });
}

Figures cccl_stream(const Setting& setting, double seconds) {
  return race_pairs(
      seconds, stream_pair(setting), [resource = CcclResource(), stream = setting.streams[0]] {
        resource.deallocate(stream, resource.allocate(stream, kPairBytes), kPairBytes);
      });
}

auto thrust_pair(ThrustAllocator<> allocator) {
  return [allocator] { allocator.deallocate(allocator.allocate(kPairBytes), kPairBytes); };
}

Figures thrust_plain(const Setting& setting, double seconds) {
  return race_pairs(seconds, plain_pair(setting), thrust_pair({}));
}

Figures thrust_stream(const Setting& setting, double seconds) {
  return race_pairs(seconds, stream_pair(setting),
                    thrust_pair(ThrustAllocator<>(setting.streams[0])));
}

}  // namespace

std::vector<AdapterRace> cuda_adapter_races() {
  return {{"nve", "NVE, no stream", nve_plain},
          {"nve-stream", "NVE, stream", nve_stream},
          {"nve-host", "NVE, pinned", nve_host},
          {"cccl", "CCCL, no stream", cccl_plain},
          {"cccl-stream", "CCCL, stream", cccl_stream},
          {"thrust", "Thrust, no stream", thrust_plain},
          {"thrust-stream", "Thrust, stream", thrust_stream}};
}

}  // namespace millpond::bench
