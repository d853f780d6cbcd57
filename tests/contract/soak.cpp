// Runs the stress traffic for a given time, and prints what it did.

#include <charconv>
#include <cstring>
#include <iostream>

#include "contract/contract.h"
#include "contract/traffic.h"

namespace millpond::test {
namespace {

unsigned seconds = 0;

using Soak = Contract;

TEST_F(Soak, EveryBlockKeepsItsBytesUnderATightLimit) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  const TrafficCounts counts = run_traffic(
      [&](uint64_t) { return std::chrono::steady_clock::now() < end && !HasFailure(); });
  const PoolStats pool = stats();
  std::cout << counts.allocations << " blocks written and checked by " << counts.threads
            << " threads, " << counts.handovers << " handovers, " << counts.refusals
            << " refusals, " << counts.limit_changes << " limit changes\n"
            << "peak live " << pool.peak_live_bytes << ", peak reserved "
            << pool.peak_reserved_bytes << ", limit " << kTrafficLimit << ", " << pool.memory_calls
            << " memory calls, " << pool.fence_calls << " fence calls\n";
  expect_few_refusals(counts);
  EXPECT_LE(pool.peak_reserved_bytes, kTrafficLimit);
}

}  // namespace
}  // namespace millpond::test

int main(int argc, char** argv) {
  using millpond::test::seconds;
  testing::InitGoogleTest(&argc, argv);
  const char* text = argc == 2 ? argv[1] : "";
  if (*std::from_chars(text, text + std::strlen(text), seconds).ptr != '\0' || seconds == 0) {
    std::cerr << "usage: " << argv[0] << " SECONDS\n";
    return 2;
  }
  return millpond::test::run_tests_or_skip();
}
