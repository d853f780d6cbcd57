#include <gtest/gtest.h>

#include <cstdlib>

#include "pool/options.h"

namespace millpond::test {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): the test has one thread.
Result<size_t> limit_of(Device device, const std::string& setting) {
  setenv("MILLPOND_LIMIT", setting.c_str(), 1);
  const Result<pool::Options> options = pool::options_from_environment(device);
  unsetenv("MILLPOND_LIMIT");
  return options.ok() ? Result<size_t>(options->limit) : options.error();
}
// NOLINTEND(concurrency-mt-unsafe)

TEST(LimitVariable, TakesEverySpellingOfADevice) {
  const Device second_gpu(DeviceType::CUDA, 1);
  for (const std::string name : {"cpu", "CPU", "cpu:0", "Cpu:00", " cpu : 0 "}) {
    EXPECT_EQ(*limit_of(DeviceType::CPU, name + "=5"), 5U) << name;
    EXPECT_EQ(*limit_of(DeviceType::CUDA, name + "=5"), kNoLimit) << name;
  }
  for (const std::string name : {"cuda:1", "CUDA:01", " cuda : 1 "}) {
    EXPECT_EQ(*limit_of(second_gpu, name + "=5"), 5U) << name;
    EXPECT_EQ(*limit_of(DeviceType::CUDA, name + "=5"), kNoLimit) << name;
  }
  EXPECT_EQ(*limit_of(second_gpu, "CUDA=5"), 5U);
  EXPECT_EQ(*limit_of(DeviceType::CPU, "CUDA=5"), kNoLimit);
  EXPECT_EQ(limit_of(DeviceType::CPU, "cpu:1=5").error(), Error::InvalidArgument);
}

}  // namespace
}  // namespace millpond::test
