#pragma once

// An allocate and free pair through each of the pool's own routes, for adapters to be timed beside.

#include <millpond/device_allocator_registry.h>

#include "millpond_contenders.h"
#include "suites/pair_race.h"

namespace millpond::bench {

inline auto plain_pair(const Setting& setting) {
  return [pool = get_device_allocator(setting.device.type()), index = setting.device.index()] {
    pool->deallocate(value_of(pool->allocate(kPairBytes, index)), index);
  };
}

inline auto stream_pair(const Setting& setting) {
  return [pool = get_device_allocator(setting.device.type()), index = setting.device.index(),
          stream = Stream(setting.streams[0])] {
    pool->deallocate_async(value_of(pool->allocate_async(kPairBytes, index, stream)), index,
                           stream);
  };
}

inline auto host_pair(DeviceType type) {
  return [pool = get_device_allocator(type)] {
    pool->deallocate_host(value_of(pool->allocate_host(kPairBytes)));
  };
}

}  // namespace millpond::bench
