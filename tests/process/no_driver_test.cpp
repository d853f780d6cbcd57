#include <millpond/millpond.h>

#include "support/checks.h"
#include "support/child_process.h"

namespace millpond::test {
namespace {

// Where there is a driver, the variable hides its devices.
TEST(NoDriver, CudaIsNotFoundAndTheCpuWorks) {
  if (!continues_in_child("CUDA_VISIBLE_DEVICES=")) {
    return;
  }
  const Device gpu(DeviceType::CUDA);
  EXPECT_EQ(device_count(DeviceType::CUDA), 0);
  EXPECT_STRNE(last_error_message(), "");
  EXPECT_EQ(get_device_allocator(DeviceType::CUDA), nullptr);
  for (const Error error :
       {DeviceMemoryBuffer::create(1, DeviceType::CUDA).error(), device_info(gpu).error(),
        pool_stats(gpu).error(), trim(gpu), set_memory_limit(gpu, 0),
        BoundStream::bind(gpu, {}).error(), GraphArena::create(gpu).error()}) {
    EXPECT_EQ(error, Error::NotFound);
  }
  EXPECT_OK(DeviceMemoryBuffer::create(1, DeviceType::CPU).error());
}

}  // namespace
}  // namespace millpond::test
