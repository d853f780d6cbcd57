#include <millpond/millpond.h>

#include <thread>

#include "support/checks.h"
#include "support/heap_watch.h"
#include "support/log_recorder.h"
#include "support/minimal_allocator.h"

namespace millpond::test {
namespace {

class Registry : public testing::Test {
 protected:
  void TearDown() override {
    register_device_allocator(DeviceType::CPU, nullptr);
    register_device_allocator(DeviceType::CUDA, nullptr);
  }

  DeviceAllocator* built_in_ = get_device_allocator(DeviceType::CPU);
  MinimalAllocator first_;
  MinimalAllocator second_;
};

TEST_F(Registry, TheCpuIsBuiltInAndCudaIsWhereADeviceExists) {
  ASSERT_NE(built_in_, nullptr);
  EXPECT_EQ(built_in_->device_type(), DeviceType::CPU);
  EXPECT_EQ(get_device_allocator(DeviceType::CUDA) != nullptr, device_count(DeviceType::CUDA) > 0);
}

TEST_F(Registry, EachFormReplacesTheLastAndNullRestoresTheBuiltIn) {
  register_device_allocator(DeviceType::CPU, &first_);
  EXPECT_EQ(DeviceAllocatorRegistry::instance().get_allocator(DeviceType::CPU), &first_);
  DeviceAllocatorRegistry::instance().register_allocator(&second_);
  EXPECT_EQ(get_device_allocator(DeviceType::CPU), &second_);
  register_device_allocator(DeviceType::CPU, nullptr);
  EXPECT_EQ(get_device_allocator(DeviceType::CPU), built_in_);
}

TEST_F(Registry, TypesAreIndependent) {
  MinimalAllocator gpu(DeviceType::CUDA);
  register_device_allocator(&gpu);
  EXPECT_EQ(get_device_allocator(DeviceType::CUDA), &gpu);
  EXPECT_EQ(get_device_allocator(DeviceType::CPU), built_in_);
}

TEST_F(Registry, ABadRegistrationIsReportedAndChangesNothing) {
  LogRecorder log;
  DeviceAllocator* cuda = get_device_allocator(DeviceType::CUDA);
  register_device_allocator(DeviceType::CUDA, &first_);
  register_device_allocator(nullptr);
  for (const int number : {-1, 2}) {
    register_device_allocator(static_cast<DeviceType>(number), &first_);
    EXPECT_EQ(get_device_allocator(static_cast<DeviceType>(number)), nullptr);
  }
  EXPECT_EQ(log.take().size(), 4U);
  EXPECT_EQ(get_device_allocator(DeviceType::CUDA), cuda);
  EXPECT_EQ(get_device_allocator(DeviceType::CPU), built_in_);
}

TEST_F(Registry, ALookUpTakesNoHeap) {
  DeviceAllocator* cuda = get_device_allocator(DeviceType::CUDA);
  const HeapWatch heap;
  EXPECT_EQ(get_device_allocator(DeviceType::CPU), built_in_);
  EXPECT_EQ(get_device_allocator(DeviceType::CUDA), cuda);
  register_device_allocator(&first_);
  EXPECT_EQ(get_device_allocator(DeviceType::CPU), &first_);
  EXPECT_EQ(heap.allocations(), 0U);
}

TEST_F(Registry, LiveBuffersFreeToTheAllocatorThatMadeThem) {
  register_device_allocator(&first_);
  auto older = DeviceMemoryBuffer::create(8, DeviceType::CPU);
  register_device_allocator(&second_);
  const auto newer = DeviceMemoryBuffer::create(8, DeviceType::CPU);
  EXPECT_EQ(first_.live, 1);
  *older = {};
  EXPECT_EQ(first_.live, 0);
  EXPECT_EQ(second_.live, 1);
}

TEST_F(Registry, ALookUpSeesAWholeAllocatorRegisteredByAnotherThread) {
  std::optional<MinimalAllocator> late;
  std::thread writer([&] { register_device_allocator(&late.emplace()); });
  DeviceAllocator* seen = built_in_;
  for (; seen == built_in_; seen = get_device_allocator(DeviceType::CPU)) {
    std::this_thread::yield();
  }
  EXPECT_EQ(seen->device_type(), DeviceType::CPU);
  writer.join();
}

}  // namespace
}  // namespace millpond::test
