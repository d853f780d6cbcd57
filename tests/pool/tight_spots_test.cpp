// Programs that fit, and must not be refused or left holding much more than is live.

#include "paper_pool.h"

namespace millpond::pool {
namespace {

struct InTag {
  InTag() { choose_for_thread(ThreadTag{(*find_tag("tight", true))->number}); }
  ~InTag() { choose_for_thread(ThreadTag::kOfAllThreads); }
};

TEST(FewAddresses, ATagSetUpForRdmaServesABlockThatFitsTheDevice) {
  PaperPool paper(Route::kRaw);
  ASSERT_OK(paper.pool.enable_rdma());
  const InTag tag;
  void* first = paper.allocate(30 * kGiB);
  paper.allocate(64 * kMiB);
  paper.free(first);
  EXPECT_OK(paper.pool.trim());
  EXPECT_NE(paper.allocate(55 * kGiB), nullptr) << last_error_message();
}

/// A device that fills up, and that may grant only so many addresses at a time.
class ScarcePages final : public Pages, public VirtualPages {
 public:
  [[nodiscard]] size_t total_bytes() const override { return paper_.total_bytes(); }
  size_t free_bytes() override { return total_bytes() - used_; }
  Result<Address> allocate_segment(size_t size) override { return paper_.reserve(size); }
  Error free_segment(Range /*segment*/) override { return Error::Ok; }
  Error fill(Range /*range*/, uint8_t /*value*/) override { return Error::NotSupported; }
  Error read(Range /*range*/, uint8_t* /*destination*/) override { return Error::NotSupported; }
  Result<Address> reserve(size_t size) override {
    return size < most_addresses ? paper_.reserve(size) : Error::MemoryAllocationFailed;
  }
  Error unreserve(Range /*range*/) override { return Error::Ok; }
  Result<PageHandle> create(size_t size) override {
    if (size > free_bytes()) {
      return Error::MemoryAllocationFailed;
    }
    used_ += size;
    return PageHandle{size};
  }
  Error release(PageHandle size) override {
    used_ -= size;
    return Error::Ok;
  }
  Error map(Range /*range*/, PageHandle /*page*/) override { return Error::Ok; }
  Error grant_access(Range /*range*/, bool /*writable*/) override { return Error::Ok; }
  Error map_shared(Range /*range*/, int& /*descriptor*/) override { return Error::NotSupported; }
  Error unmap(Range /*range*/) override { return Error::Ok; }

  size_t most_addresses = SIZE_MAX;

 private:
  size_t used_ = 0;
  PaperPages paper_;
};

TEST(FewAddresses, ARangeAsLargeAsTheDeviceServesMostOfIt) {
  ScarcePages pages;
  pages.most_addresses = 2 * pages.total_bytes();
  PaperFences fences;
  DevicePool pool({}, pages, &pages, fences);
  ASSERT_TRUE(pool.uses_virtual_memory());
  for (int count = 0; count < 70; ++count) {
    ASSERT_OK(pool.allocate(kGiB, kMinAlignment).error()) << count << " GiB are live";
  }
}

TEST(SurvivorsInOldPages, DoNotPinThemWhateverTheirSize) {
  for (const size_t size : {kMiB, 3 * kMiB / 2, 4 * kMiB}) {
    PaperPool paper(Route::kFramework);
    paper.free(paper.allocate(8 * kGiB));
    const std::vector<void*> blocks = paper.allocate_many(8 * kGiB / size, size);
    size_t survivors = 0;
    for (size_t index = 0; index < blocks.size(); ++index) {
      index % (64 * kMiB / size) == 0 ? void(++survivors) : paper.free(blocks[index]);
    }
    // Expandable segments keep one page of 20 MiB for each, or two where it straddles them.
    EXPECT_LE(paper.stats_after_trim().reserved_bytes / kMiB, survivors * 24)
        << size << ": live " << paper.stats().live_bytes / kMiB;
  }
}

size_t mib_kept_by_small_survivors(bool after_a_refusal) {
  ScarcePages pages;
  PaperFences fences;
  DevicePool pool({}, pages, &pages, fences);
  const FrameworkStream stream{PaperPool::handle(0), 1};
  void* all = *pool.allocate(pages.total_bytes(), kMinAlignment, stream);
  if (after_a_refusal) {
    EXPECT_FALSE(pool.allocate(kMiB, kMinAlignment, stream).ok());
  }
  EXPECT_OK(pool.deallocate(all, stream, false));
  std::vector<void*> blocks(8192);
  for (void*& block : blocks) {
    block = *pool.allocate(kMiB, kMinAlignment, stream);
  }
  for (size_t index = 0; index < blocks.size(); ++index) {
    EXPECT_OK(index % 64 != 0 ? pool.deallocate(blocks[index], stream, false) : Error::Ok);
  }
  EXPECT_OK(pool.trim());
  return pool.reserved_bytes() / kMiB;
}

TEST(OnceFullDevice, StillKeepsSmallBlocksApart) {
  EXPECT_LE(mib_kept_by_small_survivors(false), 512U);
  EXPECT_LE(mib_kept_by_small_survivors(true), 512U);
}

TEST(RefusedArena, LeavesTheIdleMemoryToOthers) {
  PaperPool paper(Route::kFramework, 0, {.limit = 10 * kGiB});
  constexpr Arena::StreamName kStream{.handle = 64};
  const std::unique_ptr<PrivateArena> arena = paper.pool.make_private_arena();
  EXPECT_OK(arena->deallocate(*arena->allocate(256 * kMiB, 512, kStream), 256 * kMiB, kStream));
  paper.allocate(2 * kGiB);
  paper.free(paper.allocate(7 * kGiB));
  EXPECT_EQ(arena->allocate(9 * kGiB, 512, kStream).error(), Error::MemoryAllocationFailed);
  EXPECT_LE(paper.stats_after_trim().graph_bytes / kMiB, 300U);
  EXPECT_NE(paper.allocate(2 * kGiB), nullptr) << last_error_message();
  EXPECT_OK(arena->release());
}

TEST(PagesThatStay, ServeALargeBlockOnceTheSmallerOnesAreFreed) {
  for (const size_t size : {512 * kKiB, 2 * kMiB, 8 * kMiB}) {
    PaperPool paper(Route::kRaw, 0, {.limit = kGiB});
    ASSERT_OK(paper.pool.enable_rdma());
    paper.free(paper.allocate_many(512 * kMiB / size, size));
    EXPECT_NE(paper.allocate(700 * kMiB), nullptr) << size << ": " << last_error_message();
  }
}

}  // namespace
}  // namespace millpond::pool
