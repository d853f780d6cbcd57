#include <gtest/gtest.h>
#include <millpond/detail/device_names.h>

namespace millpond::test {
namespace {

TEST(DeviceNames, AreReadInAnyCaseAndWithAnySpaces) {
  for (const char* name : {"cpu", "CPU", "cpu:0", "Cpu:00", " c pu : 0\n"}) {
    EXPECT_EQ(detail::parse_device(name, -1), Device(DeviceType::CPU)) << name;
  }
  for (const char* name : {"cuda:12", "CUDA:012", "\tcuda : 1 2"}) {
    EXPECT_EQ(detail::parse_device(name, -1), Device(DeviceType::CUDA, 12)) << name;
  }
}

TEST(DeviceNames, TheCallerSaysWhatAGpuWithNoNumberIs) {
  EXPECT_EQ(detail::parse_device("cuda", -1), Device(DeviceType::CUDA, -1));
  EXPECT_EQ(detail::parse_device("Cuda", 0), Device(DeviceType::CUDA, 0));
}

TEST(DeviceNames, AnythingElseIsRefused) {
  for (const char* name : {"", ":", ":0", "gpu", "cudas", "cuda0", "cuda:", "cuda:-1", "cuda:+1",
                           "cuda:0x", "cuda:0:0", "cuda:2147483648", "cpu:", "cpu:1"}) {
    EXPECT_FALSE(detail::parse_device(name, 0).has_value()) << name;
  }
  EXPECT_FALSE(detail::parse_device({"cpu\0", 4}, 0).has_value());
}

TEST(DeviceNames, AreWrittenInOneWay) {
  EXPECT_EQ(detail::device_name(DeviceType::CPU), "cpu");
  EXPECT_EQ(detail::device_name({DeviceType::CUDA, 3}), "cuda:3");
}

}  // namespace
}  // namespace millpond::test
