#pragma once

#include <gtest/gtest.h>

#include <string>

#include "fake_cuda/fake_cuda.h"

#define EXPECT_CU(call) EXPECT_EQ((call), CUDA_SUCCESS)

namespace fake_cuda {

inline constexpr size_t kPage = size_t{2} << 20;

/// Two non-blocking streams, an event and a block on device 0. A violation not taken is a failure.
class DriverFixture : public testing::Test {
 protected:
  void SetUp() override {
    EXPECT_CU(cuInit(0));
    EXPECT_CU(cuDevicePrimaryCtxRetain(&context_, 0));
    EXPECT_CU(cuCtxSetCurrent(context_));
    first_ = new_stream();
    second_ = new_stream();
    EXPECT_CU(cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING));
    EXPECT_CU(cuMemAlloc(&address_, 1024));
  }

  void TearDown() override {
    EXPECT_CU(cuCtxSynchronize());
    EXPECT_EQ(verdict(), "");
  }

  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = nullptr;
    EXPECT_CU(cuStreamCreate(&stream, flags));
    return stream;
  }

  static char* bytes_at(CUdeviceptr address) { return reinterpret_cast<char*>(address); }
  [[nodiscard]] Range block() const { return {bytes_at(address_), 1024}; }

  void read_on(CUstream stream) const { EXPECT_CU(launch(stream, {block()}, {})); }
  void write_on(CUstream stream) const { EXPECT_CU(launch(stream, {}, {block()})); }

  void order(CUstream earlier, CUstream later) const {
    EXPECT_CU(cuEventRecord(event_, earlier));
    EXPECT_CU(cuStreamWaitEvent(later, event_, 0));
  }

  /// The kinds of the violations since the last call, joined by commas.
  static std::string verdict() {
    std::string kinds;
    for (const std::string& text : take_violations()) {
      kinds += (kinds.empty() ? "" : ",") + text.substr(0, text.find(':'));
    }
    return kinds;
  }

  CUcontext context_ = nullptr;
  CUstream first_ = nullptr;
  CUstream second_ = nullptr;
  CUevent event_ = nullptr;
  CUdeviceptr address_ = 0;
};

}  // namespace fake_cuda
