// The variables that the preloaded library reads.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "preload/fixture.h"

namespace millpond::test {
namespace {

TEST_F(Hooked, ALimitIsTheSizeOfTheDeviceForEveryKindOfBlock) {
  if (!starts("MILLPOND_LIMIT=1GiB")) {
    return;
  }
  size_t total = 0;
  EXPECT_CUDA(cuDeviceTotalMem(&total, 0));
  EXPECT_EQ(total, kGiB);
  EXPECT_EQ(driver_free_bytes(), kGiB);
  const CUdeviceptr ordered = allocate(700 * kMiB, stream());
  EXPECT_EQ(driver_free_bytes(), 324 * kMiB);
  CUdeviceptr none = 0;
  EXPECT_EQ(cuMemAlloc(&none, 700 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemAllocAsync(&none, 700 * kMiB, other_stream()), CUDA_ERROR_OUT_OF_MEMORY);
  make_late(stream());
  fill(stream(), ordered, kMiB, 1);
  EXPECT_CUDA(cuMemFreeAsync(ordered, stream()));
  fill(other_stream(), allocate(700 * kMiB), kMiB, 2);
}

TEST_F(Hooked, TheTraceAndTheSummaryHaveWhatWasServed) {
  if (!is_child()) {
    const std::string path = testing::TempDir() + "preload" + std::to_string(getpid()) + ".csv";
    const ChildOutcome outcome = rerun("MILLPOND_SUMMARY=1 MILLPOND_TRACE=" + path);
    std::ostringstream trace;
    trace << std::ifstream(path).rdbuf();
    std::filesystem::remove(path);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_TRUE(mentions(trace.str(), ",3145728,"));
    EXPECT_TRUE(mentions(trace.str(), ",12345,"));
    EXPECT_TRUE(mentions(outcome.output, "cuda:0: 1 plain and 2 stream-ordered allocations"));
    EXPECT_TRUE(
        mentions(outcome.output, "1 pinned allocations, and 1 pageable copies of 3.00 MiB"));
    EXPECT_TRUE(mentions(outcome.output, "passed to the driver: 1 allocations: managed memory"));
    return;
  }
  CUcontext context = nullptr;
  CUdeviceptr managed = 0;
  void* pinned = nullptr;
  const std::vector<char> host(3 * kMiB);
  EXPECT_CUDA(cuInit(0));
  EXPECT_CUDA(cuDevicePrimaryCtxRetain(&context, 0));
  EXPECT_CUDA(cuCtxSetCurrent(context));
  EXPECT_CUDA(cuMemcpyHtoD(allocate(host.size()), host.data(), host.size()));
  allocate(12345, nullptr);
  allocate(1, nullptr);
  EXPECT_CUDA(cuMemAllocHost(&pinned, 1));
  EXPECT_CUDA(cuMemAllocManaged(&managed, 1, CU_MEM_ATTACH_GLOBAL));
}

TEST_F(Hooked, LegacyIpcWithoutVirtualMemoryFailsAndNamesASetting) {
  if (!is_child()) {
    const ChildOutcome outcome = rerun("MILLPOND_VIRTUAL_MEMORY=0");
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_TRUE(mentions(outcome.output, "MILLPOND_PASS_THROUGH=device"));
    return;
  }
  starts();
  CUipcMemHandle handle{};
  EXPECT_EQ(cuIpcGetMemHandle(&handle, allocate(kMiB)), CUDA_ERROR_NOT_SUPPORTED);
}

TEST_F(Hooked, LegacyIpcWorksUnderThatSettingAndTheRestIsStillServed) {
  if (!starts("MILLPOND_PASS_THROUGH=device")) {
    return;
  }
  CUipcMemHandle handle{};
  EXPECT_CUDA(cuIpcGetMemHandle(&handle, allocate(kMiB)));
  EXPECT_TRUE(is_served(allocate(kMiB, stream())));
}

TEST_F(Hooked, ASettingThatCannotBeReadFailsTheAllocationAndIsNamed) {
  if (!is_child()) {
    for (const std::string name : {"MILLPOND_LIMIT", "MILLPOND_PASS_THROUGH"}) {
      const ChildOutcome outcome = rerun(name + "=plenty");
      EXPECT_EQ(outcome.status, 0) << outcome.output;
      EXPECT_TRUE(mentions(outcome.output, name + " has \"plenty\""));
    }
    return;
  }
  CUcontext context = nullptr;
  CUdeviceptr none = 0;
  EXPECT_CUDA(cuInit(0));
  EXPECT_CUDA(cuDevicePrimaryCtxRetain(&context, 0));
  EXPECT_CUDA(cuCtxSetCurrent(context));
  EXPECT_EQ(cuMemAlloc(&none, 1), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace millpond::test
