#include <thread>

#include "fake_cuda/tests/driver_fixture.h"

namespace fake_cuda {
namespace {

using FakeOrder = DriverFixture;

TEST_F(FakeOrder, UnorderedAccessesRaceUnlessBothRead) {
  read_on(first_);
  read_on(second_);
  EXPECT_EQ(verdict(), "");
  write_on(second_);
  EXPECT_EQ(verdict(), "race");
  read_on(first_);
  EXPECT_EQ(verdict(), "race");
}

TEST_F(FakeOrder, OnlySharedBytesRace) {
  EXPECT_CU(launch(first_, {}, {{bytes_at(address_), 100}}));
  EXPECT_CU(launch(second_, {}, {{bytes_at(address_ + 100), 100}}));
  EXPECT_EQ(verdict(), "");
  EXPECT_CU(launch(second_, {}, {{bytes_at(address_ + 99), 1}}));
  EXPECT_EQ(verdict(), "race");
}

TEST_F(FakeOrder, AWaitCoversOnlyWorkBeforeTheRecord) {
  write_on(first_);
  order(first_, second_);
  read_on(second_);
  EXPECT_EQ(verdict(), "");
  read_on(first_);
  write_on(second_);
  EXPECT_EQ(verdict(), "race");
}

TEST_F(FakeOrder, WorkThatHasRunStillRacesUntilTheHostLearnsIt) {
  write_on(first_);
  EXPECT_CU(cuEventRecord(event_, first_));
  EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_NOT_READY);
  advance_all();
  host_read(block());
  EXPECT_EQ(verdict(), "race");
  EXPECT_CU(cuEventQuery(event_));
  host_write(block());
}

TEST_F(FakeOrder, AnUndeclaredWriteToPinnedMemoryUnderACopyRaces) {
  std::vector<char> host(1024, 1);
  EXPECT_CU(cuMemHostRegister(host.data(), host.size(), 0));
  EXPECT_CU(cuMemcpyDtoHAsync(host.data(), address_, host.size(), first_));
  EXPECT_CU(cuMemcpyHtoDAsync(address_, host.data(), host.size(), first_));
  EXPECT_CU(cuStreamSynchronize(first_));
  EXPECT_EQ(verdict(), "");
  EXPECT_CU(cuMemcpyHtoDAsync(address_, host.data(), host.size(), first_));
  ++host.back();
  EXPECT_CU(cuStreamSynchronize(first_));
  EXPECT_EQ(verdict(), "race");
  EXPECT_CU(cuMemHostUnregister(host.data()));
}

TEST_F(FakeOrder, TheLegacyStreamOrdersOnlyAgainstBlockingOnes) {
  write_on(new_stream(CU_STREAM_DEFAULT));
  write_on(CU_STREAM_LEGACY);
  write_on(CU_STREAM_PER_THREAD);
  write_on(nullptr);
  EXPECT_EQ(verdict(), "");
  write_on(first_);
  EXPECT_EQ(verdict(), "race");
}

TEST_F(FakeOrder, EachThreadHasItsOwnContextAndDefaultStream) {
  write_on(CU_STREAM_PER_THREAD);
  std::thread([&] {
    EXPECT_EQ(cuEventRecord(event_, CU_STREAM_PER_THREAD), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_CU(cuCtxSetCurrent(context_));
    write_on(CU_STREAM_PER_THREAD);
  }).join();
  EXPECT_EQ(verdict(), "race");
}

TEST_F(FakeOrder, ARecycledHandleIsAnotherStream) {
  write_on(first_);
  EXPECT_CU(cuStreamDestroy(first_));
  EXPECT_EQ(cuEventRecord(event_, first_), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(verdict(), "bad handle");
  ASSERT_EQ(new_stream(), first_);
  write_on(first_);
  EXPECT_EQ(verdict(), "race");
}

TEST_F(FakeOrder, AContextEventCoversDestroyedStreams) {
  write_on(first_);
  EXPECT_CU(cuStreamDestroy(first_));
  EXPECT_CU(cuCtxRecordEvent(context_, event_));
  EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_NOT_READY);
  EXPECT_CU(cuEventSynchronize(event_));
  host_write(block());
}

TEST_F(FakeOrder, AdvancingRunsWhatAStreamWaitsForAndNoMore) {
  std::string ran;
  EXPECT_CU(launch(first_, {}, {}, [&] { ran += 'a'; }));
  order(first_, second_);
  EXPECT_CU(launch(first_, {}, {}, [&] { ran += 'x'; }));
  EXPECT_CU(launch(second_, {}, {}, [&] { ran += 'b'; }));
  EXPECT_CU(launch(second_, {}, {}, [&] { ran += 'c'; }));
  EXPECT_EQ(ran, "");
  advance(second_, 1);
  EXPECT_EQ(ran, "ab");
  advance_all();
  EXPECT_EQ(ran, "abxc");
}

TEST_F(FakeOrder, AWaitBehindAGateEndsWhenItOpensOrIsADeadlock) {
  const Gate gate = stall(first_);
  set_patience(1);
  EXPECT_EQ(cuStreamSynchronize(first_), CUDA_ERROR_TIMEOUT);
  EXPECT_EQ(verdict(), "deadlock");
  set_patience(60'000);
  std::thread opener([gate] {
    while (blocked_threads() == 0) {
      std::this_thread::yield();
    }
    open(gate);
  });
  EXPECT_CU(cuStreamSynchronize(first_));
  opener.join();
}

TEST_F(FakeOrder, OrderPassesAlongAChainOfDestroyedStreams) {
  for (int i = 0; i < 10'000; ++i) {
    CUstream stream = new_stream();
    EXPECT_CU(cuStreamWaitEvent(stream, event_, 0));
    write_on(stream);
    EXPECT_CU(cuEventRecord(event_, stream));
    EXPECT_CU(cuStreamDestroy(stream));
  }
  EXPECT_CU(cuEventSynchronize(event_));
  host_write(block());
}

TEST_F(FakeOrder, AHostFunctionMayNotCallTheDriver) {
  EXPECT_CU(launch(first_, {}, {}, [&] { cuEventQuery(event_); }));
  advance_all();
  EXPECT_EQ(verdict(), "misuse");
}

// Run on its own, with FAKE_CUDA_CONCURRENT=1 and FAKE_CUDA_DEVICE_COUNT=2.
using FakeConfigured = DriverFixture;

TEST_F(FakeConfigured, WorkRunsAtOnceAndHotCallsNeedNoLock) {
  bool ran = false;
  const auto hot_calls = [&] {
    CUstreamCaptureStatus status{};
    unsigned long long id = 0;
    EXPECT_CU(cuStreamIsCapturing(second_, &status));
    EXPECT_CU(cuStreamGetId(second_, &id));
    EXPECT_CU(cuEventRecord(event_, second_));
    EXPECT_CU(cuEventQuery(event_));
    ran = true;
  };
  // A host function runs under the driver's lock.
  std::function<void()> while_locked = [&] { std::thread(hot_calls).join(); };
  const auto invoke = [](void* function) { (*static_cast<std::function<void()>*>(function))(); };
  EXPECT_CU(cuLaunchHostFunc(first_, invoke, &while_locked));
  EXPECT_TRUE(ran);
}

TEST_F(FakeConfigured, DevicesShareNeitherEventsNorMemory) {
  CUcontext other = nullptr;
  EXPECT_CU(cuDevicePrimaryCtxRetain(&other, 1));
  EXPECT_CU(cuCtxSetCurrent(other));
  EXPECT_EQ(cuEventRecord(event_, CU_STREAM_LEGACY), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_CU(cuMemsetD8Async(address_, 0, 1, CU_STREAM_LEGACY));
  EXPECT_EQ(verdict(), "bad address");
  EXPECT_EQ(physical_bytes(1), 0U);
}

}  // namespace
}  // namespace fake_cuda
