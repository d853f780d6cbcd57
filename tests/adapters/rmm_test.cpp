#include <millpond/adapters/cccl.h>

#include <numeric>
#include <rmm/device_buffer.hpp>
#include <rmm/device_uvector.hpp>
#include <rmm/error.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <rmm/mr/statistics_resource_adaptor.hpp>

#include "adapters/refusal.h"
#include "contract/contract.h"

namespace millpond::test {
namespace {

class Rmm : public Contract {
 protected:
  ~Rmm() override { rmm::mr::reset_current_device_resource(); }

  ::cuda::stream_ref on_{Stream(stream_).handle()};
};

TEST_F(Rmm, ContainersTakeTheCurrentResourcesMemory) {
  rmm::mr::set_current_device_resource(CcclResource());
  std::vector<int> numbers(100'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const size_t bytes = numbers.size() * sizeof(int);
  {
    const rmm::device_buffer buffer(numbers.data(), bytes, on_);
    rmm::device_uvector<int> vector(numbers.size(), on_);
    EXPECT_GE(stats().live_bytes, 2 * bytes);
    EXPECT_OK(
        allocator().copy_device_to_device_async(vector.data(), buffer.data(), bytes, 0, stream_));
    vector.resize(10 * numbers.size(), on_);
    EXPECT_GE(stats().live_bytes, 11 * bytes);
    EXPECT_EQ(vector.element(99'999, on_), 99'999);
  }
  EXPECT_EQ(stats().live_bytes, 0U);
}

TEST_F(Rmm, ItsAdaptorsWrapTheResource) {
  rmm::mr::statistics_resource_adaptor counted{CcclResource(0)};
  const rmm::device_buffer buffer(kMiB, on_, counted);
  EXPECT_EQ(counted.get_bytes_counter().value, int64_t{kMiB});
  EXPECT_EQ(stats().live_bytes, kMiB);
}

TEST_F(Rmm, RunningOutIsItsOwnException) {
  rmm::mr::set_current_device_resource(BasicCcclResource<rmm::out_of_memory>());
  ASSERT_OK(set_memory_limit(device(), 16 * kMiB));
  const auto too_much = [&] { return rmm::device_buffer(kGiB, on_); };
  EXPECT_TRUE(mentions(refusal_of<rmm::out_of_memory>(too_much), "limit 16"));
  EXPECT_NE(rmm::device_buffer(kMiB, on_).data(), nullptr);
}

}  // namespace
}  // namespace millpond::test
