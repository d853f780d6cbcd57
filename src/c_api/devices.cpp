#include <millpond/device_info.h>

#include "c_api/sized_struct.h"

using namespace millpond;
using namespace millpond::c_api;

static_assert(to_c(DeviceType::CPU).type == MILLPOND_DEVICE_CPU);
static_assert(to_c(DeviceType::CUDA).type == MILLPOND_DEVICE_CUDA);

int32_t millpond_device_count(millpond_device_type_t type) noexcept {
  const Result<Device> first = from_c({type, 0});
  return first.ok() ? device_count(first->type()) : 0;
}

millpond_error_t millpond_device_info(millpond_device_t device,
                                      millpond_device_info_t* info) noexcept {
  return with_device(device, [&](Device checked) {
    const Result<DeviceInfo> found = device_info(checked);
    MILLPOND_TRY(found.error());
    return write_struct(info, {.name = found->name,
                               .total_bytes = found->total_bytes,
                               .free_bytes = found->free_bytes,
                               .virtual_memory = found->virtual_memory,
                               .fallback_reason = found->fallback_reason});
  });
}
