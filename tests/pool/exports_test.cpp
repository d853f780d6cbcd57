// What the hooks of legacy IPC make of a framework's addresses.

#include "paper_pool.h"

namespace millpond::pool {
namespace {

template <typename Body>
auto with_exports(PaperPool& paper, Address address, Body body) {
  return paper.pool.with_exports(*static_cast<Heap*>(address_directory.find(address).owner), body);
}

Allocation around(PaperPool& paper, Address address) {
  return *with_exports(paper, address, [=](Exports& exports) DEVICE_LOCKED {
    return Result(exports.allocation_around(address));
  });
}

TEST(Exports, EachAddressOfALiveBlockLeadsToJustThatBlock) {
  PaperPool paper(Route::kFramework);
  for (const size_t size : {size_t{512}, 48 * kKiB, kMiB, 70 * kMiB}) {
    const Address start = to_address(paper.allocate_many(3, size)[1]);
    for (const Address address : {start, start + size / 2, start + size - 1}) {
      const Allocation found = around(paper, address);
      EXPECT_EQ(found.range.start, start);
      EXPECT_EQ(found.range.size(), size);
      EXPECT_EQ(found.reach, start + size);
    }
  }
}

// vLLM registers a graph's buffers after the capture, when they have been freed or partly reused.
TEST(Exports, AFreedBufferOfAGraphIsCoveredToItsEnd) {
  constexpr size_t kSize = 100 * kMiB;
  PaperPool paper(Route::kFramework);
  const std::unique_ptr<PrivateArena> arena = paper.pool.make_private_arena();
  const Arena::StreamName stream{.handle = 64};
  void* buffer = *arena->allocate(kSize, kMinAlignment, stream);
  EXPECT_OK(arena->deallocate(buffer, kSize, stream));
  ASSERT_EQ(*arena->allocate(2 * kMiB, kMinAlignment, stream), buffer);
  const auto pages_from = [&](Address address) {
    const Allocation found = around(paper, address);
    EXPECT_EQ(found.range.start, address);
    return *with_exports(paper, address, [=](Exports& exports) DEVICE_LOCKED {
      return exports.pages_of(found.range, found.reach);
    });
  };
  const Address start = to_address(buffer);
  const PageRun last = pages_from(start + kSize - kCell);
  for (const Address address : {start, start + 3 * kMiB}) {
    const PageRun run = pages_from(address);
    EXPECT_EQ(run.pages.front().lock()->home() + run.offset, address);
    EXPECT_EQ(run.pages.back().lock(), last.pages.back().lock());
  }
  EXPECT_OK(arena->deallocate(buffer, 2 * kMiB, stream));
  EXPECT_OK(arena->release());
}

}  // namespace
}  // namespace millpond::pool
