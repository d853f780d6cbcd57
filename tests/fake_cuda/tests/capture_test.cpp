#include <thread>

#include "fake_cuda/tests/driver_fixture.h"

namespace fake_cuda {
namespace {

class FakeCapture : public DriverFixture {
 protected:
  void begin(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) {
    EXPECT_CU(cuStreamBeginCapture(first_, mode));
  }
  CUresult end() { return cuStreamEndCapture(first_, &graph_); }

  void end_and_launch() {
    EXPECT_CU(end());
    CUgraphExec executable = nullptr;
    EXPECT_CU(cuGraphInstantiate(&executable, graph_, 0));
    EXPECT_CU(cuGraphLaunch(executable, first_));
    EXPECT_CU(cuGraphExecDestroy(executable));
  }

  CUgraph graph_ = nullptr;
};

TEST_F(FakeCapture, TheModeDecidesWhoseUnsafeCallsBreakIt) {
  for (const auto mode : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                          CU_STREAM_CAPTURE_MODE_RELAXED}) {
    begin(mode);
    cuEventQuery(event_);
    EXPECT_EQ(end() == CUDA_SUCCESS, mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    begin(mode);
    std::thread([&] { cuEventQuery(event_); }).join();
    EXPECT_EQ(end() == CUDA_SUCCESS, mode != CU_STREAM_CAPTURE_MODE_GLOBAL);
  }
}

TEST_F(FakeCapture, RelaxingTheThreadAllowsOnlySomeCalls) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  EXPECT_CU(cuThreadExchangeStreamCaptureMode(&mode));
  begin();
  EXPECT_CU(cuEventQuery(event_));
  EXPECT_CU(end());

  unsigned long long id = 0;
  begin();
  EXPECT_EQ(cuStreamGetId(first_, &id), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  begin();
  EXPECT_EQ(cuCtxRecordEvent(context_, event_), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_CU(cuThreadExchangeStreamCaptureMode(&mode));
}

TEST_F(FakeCapture, EventsDoNotCrossItsEdge) {
  EXPECT_CU(cuEventRecord(event_, second_));
  begin();
  EXPECT_EQ(cuStreamWaitEvent(first_, event_, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  begin();
  EXPECT_CU(cuEventRecord(event_, first_));
  EXPECT_CU(end());
  EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_CAPTURED_EVENT);
}

TEST_F(FakeCapture, ABlockingStreamBarsTheLegacyOne) {
  first_ = new_stream(CU_STREAM_DEFAULT);
  begin();
  CUstreamCaptureStatus status{};
  EXPECT_EQ(cuStreamIsCapturing(CU_STREAM_LEGACY, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  EXPECT_CU(end());
  begin();
  EXPECT_EQ(cuEventRecord(event_, CU_STREAM_LEGACY), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(FakeCapture, EvenAnIdleForkMustBeJoined) {
  begin();
  order(first_, second_);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  begin();
  order(first_, second_);
  order(second_, first_);
  EXPECT_CU(end());
  begin();
  order(first_, second_);
  read_on(second_);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

TEST_F(FakeCapture, BranchesRaceWhenTheGraphIsLaunched) {
  begin();
  write_on(first_);
  order(first_, second_);
  read_on(second_);
  write_on(first_);
  order(second_, first_);
  write_on(first_);
  EXPECT_EQ(verdict(), "");
  end_and_launch();
  EXPECT_EQ(verdict(), "race");
}

TEST_F(FakeCapture, AUserObjectOutlivesClonesAndLaunches) {
  bool destroyed = false;
  CUuserObject object = nullptr;
  const auto set_flag = [](void* flag) { *static_cast<bool*>(flag) = true; };
  EXPECT_CU(
      cuUserObjectCreate(&object, &destroyed, set_flag, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  begin();
  write_on(first_);
  CUstreamCaptureStatus status{};
  EXPECT_CU(cuStreamGetCaptureInfo(first_, &status, nullptr, &graph_, nullptr, nullptr, nullptr));
  EXPECT_CU(cuGraphRetainUserObject(graph_, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  end_and_launch();

  CUgraph clone = nullptr;
  EXPECT_CU(cuGraphClone(&clone, graph_));
  EXPECT_CU(cuGraphDestroy(graph_));
  EXPECT_CU(cuGraphDestroy(clone));
  EXPECT_FALSE(destroyed);
  advance_all();
  EXPECT_TRUE(destroyed);
  host_write(block());
}

}  // namespace
}  // namespace fake_cuda
