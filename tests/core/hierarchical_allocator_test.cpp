#include <millpond/hierarchical_allocator.h>

#include <optional>
#include <vector>

#include "support/checks.h"
#include "support/heap_watch.h"
#include "support/log_recorder.h"

namespace millpond::test {
namespace {

class PlannedAddresses : public testing::Test {
 protected:
  std::vector<MemoryAllocator> allocators(size_t count) {
    std::vector<MemoryAllocator> made;
    made.reserve(count);
    for (size_t id = 0; id < count; ++id) {
      made.emplace_back(10, &bytes_[id * 10]);
    }
    return made;
  }

  void expect_arenas(const HierarchicalAllocator& planned, uint32_t count) {
    for (uint32_t id = 0; id < count; ++id) {
      EXPECT_EQ(*planned.get_offset_address(id, 3, 7), &bytes_[id * 10 + 3]);
    }
    EXPECT_EQ(planned.get_offset_address(count, 0, 0).error(), Error::InvalidArgument);
  }

  std::array<uint8_t, 1000> bytes_{};
  std::array<Span<uint8_t>, 2> spans_{{{&bytes_[0], 10}, {&bytes_[10], 10}}};
};

TEST_F(PlannedAddresses, AreTheArenaPlusTheOffset) {
  const HierarchicalAllocator planned(spans_);
  expect_arenas(planned, 2);
  EXPECT_EQ(*planned.get_offset_address(1, 10, 0), &bytes_[20]);
  EXPECT_TRUE(planned.planned_buffer_devices().empty());
}

TEST_F(PlannedAddresses, ARangePastTheEndIsRefusedEvenIfItsSumWraps) {
  const HierarchicalAllocator planned(spans_);
  const std::initializer_list<std::pair<size_t, size_t>> ranges{
      {0, 11},       {10, 1},       {11, 0},
      {SIZE_MAX, 2}, {2, SIZE_MAX}, {SIZE_MAX / 2 + 1, SIZE_MAX / 2 + 1}};
  for (const auto& [offset, size] : ranges) {
    EXPECT_EQ(planned.get_offset_address(1, offset, size).error(), Error::MemoryAllocationFailed);
    EXPECT_TRUE(mentions(last_error_message(), "memory id 1"));
  }
}

TEST_F(PlannedAddresses, DevicesMustMatchTheArenas) {
  const std::array<Device, 2> devices{Device(), Device(DeviceType::CUDA, 3)};
  const HierarchicalAllocator planned(spans_, devices);
  expect_arenas(planned, 2);
  EXPECT_EQ(planned.planned_buffer_devices()[1], devices[1]);
  const HierarchicalAllocator mismatched(spans_, {devices.data(), 1});
  EXPECT_EQ(mismatched.get_offset_address(0, 0, 1).error(), Error::InvalidArgument);
}

TEST_F(PlannedAddresses, CopiesAndMovesOutliveTheOriginalAtAnyCount) {
  for (const uint32_t count : {0U, 1U, 16U, 17U, 100U}) {
    auto original = std::make_unique<HierarchicalAllocator>(count, allocators(count).data());
    const HierarchicalAllocator copied = *original;
    HierarchicalAllocator assigned(spans_);
    assigned = *original;
    const HierarchicalAllocator moved = std::move(*original);
    *original = HierarchicalAllocator(spans_);
    expect_arenas(*original, 2);
    original.reset();
    expect_arenas(copied, count);
    expect_arenas(assigned, count);
    expect_arenas(moved, count);
  }
}

TEST_F(PlannedAddresses, OnlyMoreThanSixteenAllocatorsTakeHeap) {
  auto sources = allocators(17);
  const HeapWatch heap;
  expect_arenas(HierarchicalAllocator(spans_), 2);
  expect_arenas(HierarchicalAllocator(16, sources.data()), 16);
  EXPECT_EQ(heap.allocations(), 0U);
  expect_arenas(HierarchicalAllocator(17, sources.data()), 17);
  EXPECT_GT(heap.allocations(), 0U);
}

TEST_F(PlannedAddresses, NullAllocatorsAreReportedAndGiveNoArenas) {
  LogRecorder log;
  expect_arenas(HierarchicalAllocator(3, nullptr), 0);
  EXPECT_TRUE(mentions(log.take_text(), "null"));
}

TEST_F(PlannedAddresses, AnExhaustedHeapIsReportedAndGivesNoArenas) {
  auto sources = allocators(17);
  Error logged = Error::Ok;
  set_log_handler([](Error error, const char*, void* out) { *static_cast<Error*>(out) = error; },
                  &logged);
  std::optional<HeapWatch> exhausted(HeapWatch::Mode::Fail);
  const HierarchicalAllocator planned(17, sources.data());
  exhausted.reset();
  set_log_handler(nullptr);
  EXPECT_EQ(logged, Error::MemoryAllocationFailed);
  expect_arenas(planned, 0);
}

}  // namespace
}  // namespace millpond::test
