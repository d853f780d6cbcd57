#include "driver_fixture.h"

namespace fake_cuda {
namespace {

class FakeContexts : public DriverFixture {
 protected:
  // What the primary context's device-wide event then leaves unordered.
  std::string verdict_after_work_in(CUcontext context) {
    EXPECT_CU(cuCtxPushCurrent(context));
    write_on(CU_STREAM_LEGACY);
    EXPECT_CU(cuCtxPopCurrent(nullptr));
    EXPECT_CU(cuCtxRecordEvent(context_, event_));
    EXPECT_CU(cuEventSynchronize(event_));
    write_on(first_);
    return verdict();
  }
};

TEST_F(FakeContexts, AGreenOneHasItsOwnNullStreamAndIsCoveredByThePrimary) {
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  EXPECT_CU(cuGreenCtxCreate(&green, nullptr, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  EXPECT_CU(cuCtxFromGreenCtx(&context, green));
  EXPECT_EQ(verdict_after_work_in(context), "");
  EXPECT_CU(cuCtxSynchronize());

  write_on(CU_STREAM_LEGACY);
  EXPECT_CU(cuCtxPushCurrent(context));
  write_on(CU_STREAM_LEGACY);
  EXPECT_EQ(verdict(), "race");
  EXPECT_CU(cuEventRecord(event_, CU_STREAM_LEGACY));
  EXPECT_EQ(cuEventRecord(event_, CU_STREAM_PER_THREAD), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_CU(cuCtxPopCurrent(nullptr));
  EXPECT_CU(cuGreenCtxDestroy(green));
  EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_NOT_READY);
}

TEST_F(FakeContexts, ACreatedOneIsNotCoveredAndTakesItsEventsWithIt) {
  CUcontext context = nullptr;
  CUevent own = nullptr;
  EXPECT_CU(cuCtxCreate(&context, nullptr, 0, 0));
  EXPECT_CU(cuEventCreate(&own, CU_EVENT_DISABLE_TIMING));
  EXPECT_EQ(cuEventRecord(event_, CU_STREAM_LEGACY), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_CU(cuCtxPopCurrent(nullptr));
  EXPECT_EQ(verdict_after_work_in(context), "race");
  EXPECT_CU(cuCtxDestroy(context));
  EXPECT_EQ(cuEventQuery(own), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  EXPECT_EQ(verdict(), "bad handle");
}

using FakeLag = DriverFixture;

TEST_F(FakeLag, KeepsTheDeviceSoManyOperationsBehind) {
  set_lag(3);
  read_on(first_);
  EXPECT_CU(cuEventRecord(event_, first_));
  for (int later = 0; later < 3; ++later) {
    EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_NOT_READY);
    read_on(second_);
  }
  EXPECT_CU(cuEventQuery(event_));
  EXPECT_EQ(cuStreamQuery(second_), CUDA_ERROR_NOT_READY);
  set_lag(kEndlessLag);
}

}  // namespace
}  // namespace fake_cuda
