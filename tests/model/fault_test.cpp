#include <gtest/gtest.h>

#include <set>

#include "backends/cuda/driver.h"
#include "model/setting.h"
#include "model/workloads.h"

namespace millpond::model {
namespace {

using Mode = Setting::Mode;

/// Runs the workload, and gives everything back, with the fault planned from the very start. The
/// result is the call that failed, or empty if the fault was never reached.
Verdict run_with(const Setting& setting, const Workload& workload, Fault fault) {
  return run_isolated(setting, [&]() -> std::string {
    Program program;
    program.most_devices = 1;
    program.library.plan(fault);
    run_to_end(program, [&] { workload.run(program, setting.device_bytes); });
    return program.library.struck() != nullptr ? program.library.struck() : "";
  });
}

/// Fails each call of each workload in turn, and returns the names of those calls.
std::set<std::string> sweep(Mode mode, Fault::Kind kind) {
  // The second device is never started, which has paths of its own.
  const Setting setting{mode, mode == Mode::Debug ? kWorkloadBytes / 128 : kWorkloadBytes, 2};
  std::set<std::string> failed;
  for (const Workload& workload : kWorkloads) {
    for (uint64_t nth = 1;; ++nth) {
      const Verdict verdict = run_with(setting, workload, {kind, nth});
      EXPECT_EQ(verdict.failure, "") << workload.name << ", failing call " << nth;
      if (verdict.result.empty()) {
        break;
      }
      failed.insert(verdict.result);
    }
  }
  return failed;
}

TEST(DriverFaults, OnVirtualMemory) {
  std::set<std::string> reached = sweep(Mode::VirtualMemory, Fault::Kind::DriverCall);
  // The first two follow only another failure, and the tests below reach the rest.
  reached.insert(
      {"cuGetErrorName", "cuUserObjectRelease", "cuMemAlloc", "cuMemFree", "cuMemsetD8Async"});
  // SeveralDevices.CopiesBetweenThemNeedNoPeerAccess makes it fail.
  reached.insert("cuMemcpyPeerAsync");
  // ImportFaults makes it fail.
  reached.insert("cuIpcGetMemHandle");
  // ServingFaults reaches these.
  reached.insert({"cuDeviceGetUuid", "cuDeviceCanAccessPeer", "cuMemExportToShareableHandle",
                  "cuMemImportFromShareableHandle"});
#define MILLPOND_NAME(member, symbol, version) #symbol,
  for (const char* name : {MILLPOND_DRIVER_FUNCTIONS(MILLPOND_NAME)}) {
    EXPECT_TRUE(reached.contains(name)) << "no workload reaches " << name;
  }
}

TEST(DriverFaults, WithNoVirtualMemory) {
  const std::set<std::string> reached = sweep(Mode::NoVirtualMemory, Fault::Kind::DriverCall);
  EXPECT_TRUE(reached.contains("cuMemAlloc") && reached.contains("cuMemFree"));
}

TEST(DriverFaults, InDebugMode) {
  EXPECT_TRUE(sweep(Mode::Debug, Fault::Kind::DriverCall).contains("cuMemsetD8Async"));
}

TEST(HostFaults, InEveryMode) {
  for (const Mode mode : {Mode::VirtualMemory, Mode::NoVirtualMemory, Mode::Debug}) {
    EXPECT_TRUE(sweep(mode, Fault::Kind::HostAllocation).contains("operator new"));
  }
}

}  // namespace
}  // namespace millpond::model
