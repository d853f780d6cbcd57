// Random programs with large blocks, on a lagging paper device that follows each physical byte.

#include <cstdlib>
#include <map>
#include <random>

#include "paper_pool.h"

namespace millpond::pool {
namespace {

class MappedPages final : public Pages, public VirtualPages {
 public:
  [[nodiscard]] size_t total_bytes() const override { return total; }
  size_t free_bytes() override { return total - used; }
  Result<Address> allocate_segment(size_t /*size*/) override { return Error::NotSupported; }
  Error free_segment(Range /*segment*/) override { return Error::Ok; }
  Error fill(Range /*range*/, uint8_t /*value*/) override { return Error::NotSupported; }
  Error read(Range /*range*/, uint8_t* /*destination*/) override { return Error::NotSupported; }
  Result<Address> reserve(size_t size) override {
    if (++reservations > 300) {
      ADD_FAILURE() << "one call makes window after window";
      return Error::Internal;
    }
    return (next_ += size) - size;
  }
  Error unreserve(Range /*range*/) override { return Error::Ok; }
  Result<PageHandle> create(size_t size) override {
    if (used + size > total) {
      return Error::MemoryAllocationFailed;
    }
    used += size;
    sizes_[physical_] = size;
    return PageHandle{(physical_ += size) - size};
  }
  Error release(PageHandle page) override {
    used -= sizes_.at(page);
    return Error::Ok;
  }
  Error map(Range range, PageHandle page) override {
    mapped_[range.start] = {page, page + range.size()};
    return Error::Ok;
  }
  Error grant_access(Range /*range*/, bool /*writable*/) override { return Error::Ok; }
  Error map_shared(Range /*range*/, int& /*descriptor*/) override { return Error::NotSupported; }
  Error unmap(Range range) override {
    on_unmap(range);
    mapped_.erase(mapped_.lower_bound(range.start), mapped_.lower_bound(range.end));
    return Error::Ok;
  }
  std::vector<Range> behind(Range range) {
    std::vector<Range> parts;
    while (!range.empty()) {
      auto page = mapped_.upper_bound(range.start);
      if (page == mapped_.begin() || (--page, page->first + page->second.size() <= range.start)) {
        ADD_FAILURE() << "not mapped";
        break;
      }
      const Address start = page->second.start + (range.start - page->first);
      parts.push_back({start, std::min(page->second.end, start + range.size())});
      range.start += parts.back().size();
    }
    return parts;
  }

  size_t total = 80 * kGiB;
  size_t used = 0;
  int reservations = 0;
  std::function<void(Range)> on_unmap = [](Range) {};

 private:
  Address next_ = Address{1} << 40;
  Address physical_ = kGiB;
  std::map<Address, size_t> sizes_;
  std::map<Address, Range> mapped_;
};

class LaggingFences final : public StreamlessFences {
 public:
  [[nodiscard]] bool streams_can_die() const override { return true; }
  [[nodiscard]] const std::atomic<Health>& health() const override { return health_; }
  Error halt_reason() override { return Error::Internal; }
  Result<EventHandle> create_event(Domain /*domain*/) override { return &events_.emplace_back(); }
  void destroy_event(EventHandle /*event*/) override {}
  Error record_device(EventHandle event) override {
    *static_cast<uint64_t*>(event) = ++now;
    return Error::Ok;
  }
  bool is_done(EventHandle event) override { return *static_cast<uint64_t*>(event) <= reached; }
  Error wait_on_host(EventHandle event) override {
    reached = std::max(reached, *static_cast<uint64_t*>(event));
    return Error::Ok;
  }
  bool wait_at_most(EventHandle event, std::chrono::milliseconds /*time*/) override {
    return wait_on_host(event) == Error::Ok;
  }
  bool knows_of_capture() override { return false; }

  uint64_t now = 0;
  uint64_t reached = 0;

 private:
  std::atomic<Health> health_{Health::kGood};
  std::deque<uint64_t> events_;
};

struct Held {
  Range range;
  size_t stream;
  bool in_arena;
  std::vector<Range> physical;
  uint64_t freed_at = 0;
};

bool share_bytes(const Held& a, const Held& b) {
  return std::ranges::any_of(a.physical, [&](Range x) {
    return std::ranges::any_of(b.physical, [&](Range y) { return !x.overlap(y).empty(); });
  });
}

void run_program(unsigned seed) {
  std::mt19937_64 random(seed);
  const auto pick = [&](size_t count) { return static_cast<size_t>(random() % count); };
  MappedPages pages;
  LaggingFences fences;
  pages.total = (2 + pick(14)) * kGiB;
  const bool is_limited = pick(2) == 0;
  const size_t most = is_limited ? pages.total / 2 : pages.total;
  const bool of_framework = pick(2) == 0;
  const bool with_arena = pick(3) == 0;
  const bool with_tag = pick(3) == 0;
  const size_t streams = 1 + pick(4);
  const size_t lag = size_t{1} << pick(8);
  DevicePool pool({.limit = is_limited ? most : kNoLimit,
                   .throttled = pick(2) == 0 ? Throttled::kAll : Throttled::kFrameworks},
                  pages, &pages, fences);
  const auto arena = pool.make_private_arena();
  std::vector<Held> live;
  std::vector<Held> freed;
  pages.on_unmap = [&](Range range) {
    for (const auto* list : {&live, &freed}) {
      for (const Held& held : *list) {
        EXPECT_TRUE(held.range.overlap(range).empty() ||
                    (list == &freed && held.freed_at <= fences.reached))
            << "unmapped in use";
      }
    }
  };
  const auto name = [](size_t s) { return FrameworkStream{PaperPool::handle(s), s + 1}; };
  const auto drop = [&](size_t index) {
    Held held = live[index];
    live.erase(live.begin() + static_cast<ptrdiff_t>(index));
    held.freed_at = ++fences.now;
    void* block = to_pointer(held.range.start);
    if (!held.in_arena && !of_framework && pick(8) == 0) {
      held.stream = pick(streams + 1);
    }
    freed.push_back(held);
    EXPECT_OK(held.in_arena
                  ? arena->deallocate(block, held.range.size(), {.handle = 64 * (held.stream + 1)})
              : of_framework           ? pool.deallocate(block, name(held.stream), false)
              : held.stream == streams ? pool.deallocate(block)
                                       : pool.deallocate(block, PaperPool::handle(held.stream)));
  };
  size_t top = 20;
  size_t spread = 4;
  size_t bias = 50;
  size_t stream = 0;
  for (int step = 0; step < 2500 && !testing::Test::HasFailure(); ++step) {
    SCOPED_TRACE(testing::Message() << "seed " << seed << " step " << step);
    pages.reservations = 0;
    fences.reached = std::max<uint64_t>(fences.reached, excess(fences.now, lag));
    std::erase_if(freed, [&](const Held& held) { return held.freed_at <= fences.reached; });
    if (pick(100) == 0) {
      top = 16 + pick(16);
      spread = 1 + pick(10);
      bias = 25 + pick(50);
      EXPECT_OK(pool.validate());
    }
    stream = pick(6) == 0 ? pick(streams) : stream;
    if (pick(400) == 0) {
      EXPECT_OK(pick(3) == 0 ? arena->release() : pool.trim());
    } else if (!live.empty() && (pick(100) >= bias || live.size() > 150)) {
      drop(pick(live.size()));
    } else {
      size_t size = 1 + pick(size_t{1} << (top - pick(spread)));
      size = pick(3) == 0 ? round_up(size, std::bit_floor(size)) : size;
      const size_t alignment = pick(20) == 0 ? size_t{512} << pick(13) : 512;
      size = size > kMaxSlot ? round_up(size, kCell) : round_up(size, alignment);
      const bool in_arena = with_arena && pick(3) == 0;
      choose_for_thread(with_tag && pick(2) == 0 ? ThreadTag{(*find_tag("random", true))->number}
                                                 : ThreadTag::kOfAllThreads);
      const Result<void*> block =
          in_arena       ? arena->allocate(size, 512, {.handle = 64 * (stream + 1)})
          : of_framework ? pool.allocate(size, alignment, name(stream))
                         : pool.allocate(size, alignment, PaperPool::handle(stream));
      choose_for_thread(ThreadTag::kOfAllThreads);
      if (!block.ok()) {
        EXPECT_EQ(block.error(), Error::MemoryAllocationFailed) << last_error_message();
        // All that a trim can give back is used before a refusal.
        EXPECT_OK(pool.trim());
        EXPECT_GT(pages.used + size + alignment + 4 * kMiB, most) << "refused " << size;
        continue;
      }
      const Range range{to_address(*block), to_address(*block) + size};
      const Held held{range, stream, in_arena, pages.behind(range)};
      for (const Held& other : live) {
        EXPECT_FALSE(share_bytes(held, other)) << "overlap";
      }
      for (Held& other : freed) {
        EXPECT_FALSE(other.stream != stream && other.freed_at > fences.reached &&
                     share_bytes(held, other))
            << "reused early: " << of_framework << in_arena << other.in_arena << " " << size;
        // From now on the new block's free answers for these bytes.
        for (const Range taken : held.physical) {
          for (const Range old : std::exchange(other.physical, {})) {
            for (const Range rest :
                 {old.overlap({0, taken.start}), old.overlap({taken.end, UINTPTR_MAX})}) {
              if (!rest.empty()) {
                other.physical.push_back(rest);
              }
            }
          }
        }
      }
      live.push_back(held);
    }
  }
  while (!live.empty()) {
    drop(0);
  }
  EXPECT_OK(arena->release());
  EXPECT_OK(pool.trim());
  EXPECT_EQ(pages.used, 0U) << seed;
  pages.on_unmap = [](Range) {};
}

class LargePrograms : public testing::TestWithParam<unsigned> {};
TEST_P(LargePrograms, KeepEveryPromise) { run_program(GetParam()); }
INSTANTIATE_TEST_SUITE_P(, LargePrograms, testing::Range(0U, 24U));

}  // namespace
}  // namespace millpond::pool
