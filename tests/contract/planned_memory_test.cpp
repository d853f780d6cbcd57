#include "contract.h"

namespace millpond::test {
namespace {

using Planned = Contract;

// The state is live throughout, at one fixed offset in every plan.
Plan plan_with_state(size_t scratch) {
  Result<Plan> plan = plan_memory({{{.upper = 9, .size = 4096, .offset = 0},
                                    {0, 2, scratch},
                                    {1, 3, scratch, 8192},
                                    {2, 4, scratch}},
                                   {{device()}}});
  EXPECT_OK(plan.error());
  return *plan;
}

TEST_F(Planned, AddressesFollowThePlanAndSurviveAMove) {
  const Plan plan = plan_with_state(kMiB);
  Result<PlannedMemory> made = PlannedMemory::create(plan);
  ASSERT_OK(made.error());
  const HierarchicalAllocator arenas = made->allocator();
  const PlannedMemory memory = std::move(*made);
  for (size_t buffer = 0; buffer < plan.placements.size(); ++buffer) {
    const auto [id, offset, size] = plan.placements[buffer];
    EXPECT_EQ(*memory.address(buffer), *arenas.get_offset_address(id, offset, size));
    backend().fill(stream_, *memory.address(buffer), size, 7);
  }
  EXPECT_EQ(reinterpret_cast<uintptr_t>(*memory.address(2)) % 8192, 0U);
  EXPECT_EQ(arenas.planned_buffer_devices()[0], device());
  EXPECT_EQ(memory.address(4).error(), Error::InvalidArgument);
  EXPECT_EQ(PlannedMemory().address(0).error(), Error::InvalidArgument);
}

TEST_F(Planned, SharedPlansNeedTheLargerArenaAndStateSurvivesTheSwitch) {
  const std::array plans{plan_with_state(2 * kMiB), plan_with_state(8 * kMiB)};
  Result<std::vector<PlannedMemory>> both = PlannedMemory::create_shared(plans);
  ASSERT_OK(both.error());
  EXPECT_LT(stats().live_bytes, plans[1].arenas[0].size + kMiB);
  backend().fill(stream_, *both->back().address(0), 4096, 42);

  both->pop_back();
  const PlannedMemory& decode = both->front();
  for (size_t buffer = 1; buffer < 4; ++buffer) {
    backend().fill(stream_, *decode.address(buffer), 2 * kMiB, 1);
  }
  backend().check(stream_, *decode.address(0), 4096, 42);
  EXPECT_FALSE(decode.allocator().get_offset_address(0, plans[0].arenas[0].size, 1).ok());
}

TEST_F(Planned, ArenasAreAllocatedAllOrNothing) {
  ASSERT_OK(set_memory_limit(device(), 32 * kMiB));
  const std::array<size_t, 3> sizes{kMiB, 0, 64 * kMiB};
  const std::array devices{device(), device(), device()};
  EXPECT_EQ(PlannedMemory::create(sizes, devices).error(), Error::MemoryAllocationFailed);
  EXPECT_TRUE(mentions(last_error_message(), "memory 2"));
  EXPECT_EQ(stats().live_bytes, 0U);
  EXPECT_OK(PlannedMemory::create(Span<const size_t>(sizes).first(2),
                                  Span<const Device>(devices).first(2))
                .error());
}

TEST_F(Planned, InconsistentPlansAreRefused) {
  std::array plans{plan_with_state(64), plan_with_state(64)};
  plans[1].arenas[0].device = device().is_cpu() ? DeviceType::CUDA : DeviceType::CPU;
  EXPECT_EQ(PlannedMemory::create_shared(plans).error(), Error::InvalidArgument);
  plans[0].placements[1].offset = SIZE_MAX;
  EXPECT_EQ(PlannedMemory::create(plans[0]).error(), Error::InvalidArgument);
  const std::array<size_t, 2> sizes{1, 1};
  EXPECT_EQ(PlannedMemory::create(sizes, std::array{device()}).error(), Error::InvalidArgument);
}

}  // namespace
}  // namespace millpond::test
