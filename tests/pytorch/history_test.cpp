// PyTorch's memory history and snapshots.

#include <random>

#include "core/range.h"
#include "fixture.h"
#include "source_allocator.h"

namespace millpond::test {
namespace {

using caching::RecordContext;
using caching::TraceEntry;

struct Stack final : c10::GatheredContext {
  static inline int current_line = 0;
  static std::shared_ptr<GatheredContext> gather() { return std::make_shared<Stack>(); }
  int line = current_line;
};

int line_of(const std::shared_ptr<c10::GatheredContext>& context) {
  return context != nullptr ? static_cast<const Stack&>(*context).line : -1;
}

class Recording {
 public:
  explicit Recording(RecordContext when, size_t most = SIZE_MAX,
                     const std::vector<std::string>& skipped = {}) {
    caching::recordHistory(true, Stack::gather, most, when, false, skipped);
  }
  ~Recording() { caching::recordHistory(false, nullptr, 1, RecordContext::NEVER, false, {}); }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
};

using Steps = std::vector<std::pair<TraceEntry::Action, int>>;

Steps steps() {
  Steps found;
  const caching::SnapshotInfo snapshot = caching::snapshot();
  for (const TraceEntry& entry : snapshot.device_traces.at(0)) {
    found.emplace_back(entry.action_, line_of(entry.context_));
  }
  return found;
}

void make_drop_and_empty(CUDAStream stream) {
  Stack::current_line = 1;
  std::optional<Tensor> tensor(std::in_place, stream, 1000);
  Stack::current_line = 2;
  tensor.reset();
  Stack::current_line = 3;
  caching::emptyCache();
}

TEST_F(PyTorch, EachEntryHasTheStackThatItsLevelAsksFor) {
  for (const auto& [when, made, dropped, emptied] : {std::tuple{RecordContext::ALL, 1, 2, 3},
                                                     {RecordContext::ALLOC, 1, 1, -1},
                                                     {RecordContext::STATE, -1, -1, -1}}) {
    const Recording recording(when);
    make_drop_and_empty(first_);
    EXPECT_EQ(steps(), (Steps{{TraceEntry::SEGMENT_MAP, made},
                              {TraceEntry::ALLOC, made},
                              {TraceEntry::FREE_REQUESTED, dropped},
                              {TraceEntry::FREE_COMPLETED, dropped},
                              {TraceEntry::SEGMENT_UNMAP, emptied}}));
  }
  EXPECT_EQ(steps(), Steps{});
}

TEST_F(PyTorch, HistoryKeepsTheLatestEntriesOfTheWantedKinds) {
  const Recording recording(RecordContext::ALL, 2, {"free_completed"});
  make_drop_and_empty(first_);
  EXPECT_EQ(steps(), (Steps{{TraceEntry::FREE_REQUESTED, 2}, {TraceEntry::SEGMENT_UNMAP, 3}}));
}

TEST_F(PyTorch, ARefusalIsInTheHistoryAndStartsInPyTorchsWords) {
  const Recording recording(RecordContext::ALL);
  caching::setMemoryFraction(1.0 / 256, 0);
  Stack::current_line = 7;
  try {
    caching::get()->allocate(kGiB);
    ADD_FAILURE();
  } catch (const c10::OutOfMemoryError& error) {
    EXPECT_TRUE(
        error.msg().starts_with("CUDA out of memory. Tried to allocate 1024.00 MiB. GPU 0"));
    EXPECT_TRUE(mentions(error.msg(), "64.00 MiB allowed"));
    EXPECT_TRUE(mentions(error.msg(), "Millpond is out of memory"));
  }
  EXPECT_EQ(steps(), (Steps{{TraceEntry::OOM, 7}}));
}

/// Undoes the entries from the last, with the rules of PyTorch's viewer.
class Viewer {
 public:
  explicit Viewer(const caching::SnapshotInfo& snapshot) {
    for (const caching::SegmentInfo& segment : snapshot.segments) {
      segments_[segment.address] = segment.address + segment.total_size;
      size_t address = segment.address;
      for (const caching::BlockInfo& block : segment.blocks) {
        if (block.active) {
          blocks_[address] = block.requested_size;
        }
        address += block.size;
      }
      EXPECT_EQ(address, segment.address + segment.total_size);
    }
  }

  void undo(const TraceEntry& entry) {
    const size_t start = entry.addr_;
    const size_t end = start + entry.size_;
    if (entry.action_ == TraceEntry::ALLOC) {
      EXPECT_EQ(blocks_.erase(start), 1);
      EXPECT_NE(holding(start, end), segments_.end());
    } else if (entry.action_ == TraceEntry::FREE_COMPLETED) {
      EXPECT_TRUE(blocks_.emplace(start, entry.size_).second);
    } else if (entry.action_ == TraceEntry::SEGMENT_MAP) {
      const auto segment = holding(start, end);
      ASSERT_NE(segment, segments_.end());
      segments_[end] = std::max(segments_[end], std::exchange(segment->second, start));
      std::erase_if(segments_, [](auto each) { return each.first >= each.second; });
    } else if (entry.action_ == TraceEntry::SEGMENT_UNMAP) {
      const auto next = segments_.extract(end);
      const auto before = holding(start - 1, start);
      (before != segments_.end() ? before->second : segments_[start]) = next ? next.mapped() : end;
    }
  }
  [[nodiscard]] bool is_empty() const { return segments_.empty() && blocks_.empty(); }

 private:
  std::map<size_t, size_t>::iterator holding(size_t start, size_t end) {
    return std::ranges::find_if(
        segments_, [&](auto each) { return each.first <= start && end <= each.second; });
  }

  std::map<size_t, size_t> segments_;
  std::map<size_t, size_t> blocks_;
};

TEST_F(PyTorch, ASnapshotAddsUpAndItsHistoryLeadsBackToNothingThoughPagesMove) {
  const Recording recording(RecordContext::ALL);
  caching::createOrIncrefPool(0, kPool, nullptr);
  std::mt19937 random(3);
  std::vector<Tensor> tensors;
  for (int step = 1; step <= 400; ++step) {
    std::optional<PoolScope> scope;
    if (step > 200 && random() % 8 == 0) {
      scope.emplace();
    }
    Stack::current_line = static_cast<int>(1 + random() % (size_t{1} << (12 + random() % 16)));
    tensors.emplace_back(first_, Stack::current_line);
    if (tensors.size() > 30) {
      tensors.erase(tensors.begin() + static_cast<ptrdiff_t>(random() % tensors.size()));
    }
    if (step % 100 != 0) {
      continue;
    }
    const caching::SnapshotInfo snapshot = caching::snapshot();
    int64_t reserved = 0;
    size_t blocks = 0;
    for (const caching::SegmentInfo& segment : snapshot.segments) {
      reserved += static_cast<int64_t>(segment.total_size);
      for (const caching::BlockInfo& block : segment.blocks) {
        EXPECT_TRUE(!block.allocated ||
                    std::cmp_equal(line_of(block.context_when_allocated), block.requested_size));
        blocks += block.allocated ? 1 : 0;
      }
    }
    EXPECT_EQ(reserved, caching::getDeviceStats(0).reserved_bytes[0].current);
    EXPECT_EQ(blocks, tensors.size());
    Viewer viewer(snapshot);
    std::for_each(snapshot.device_traces[0].rbegin(), snapshot.device_traces[0].rend(),
                  [&](const TraceEntry& entry) { viewer.undo(entry); });
    EXPECT_TRUE(viewer.is_empty());
    caching::emptyCache();
  }
  caching::releasePool(0, kPool);
}

// As NCCL registers the segments of a pool.
TEST_F(PyTorch, ATrackerHearsOfEachSegmentOfAPoolsOwnAllocatorWhileItExists) {
  static std::map<size_t, size_t> registered;
  caching::attachAllocatorTraceTracker([](const TraceEntry& entry) {
    if (entry.action_ == TraceEntry::SEGMENT_ALLOC && entry.mempool_ == kPool) {
      registered[entry.addr_] = entry.size_;
    } else if (entry.action_ == TraceEntry::SEGMENT_FREE && entry.mempool_ == kPool) {
      EXPECT_FALSE(fake_cuda::physical_extents({to_pointer(entry.addr_), 1}).empty());
      EXPECT_EQ(registered.erase(entry.addr_), 1);
    }
  });
  caching::createOrIncrefPool(0, kPool, std::make_shared<SourceAllocator>());
  {
    const PoolScope scope;
    const std::array tensors{Tensor(first_, 8 * kMiB), Tensor(first_, 4 * kMiB)};
    std::vector<caching::SegmentInfo> segments = caching::snapshot(kPool).segments;
    std::ranges::sort(segments, {}, &caching::SegmentInfo::registration_counter);
    ASSERT_EQ(segments.size(), 2);
    for (size_t index = 0; index < 2; ++index) {
      EXPECT_EQ(segments[index].address, to_address(tensors.at(index).data.get()));
      EXPECT_EQ(segments[index].total_size, registered[segments[index].address]);
    }
  }
  caching::releasePool(0, kPool);
  caching::emptyCache();
  EXPECT_TRUE(registered.empty());
}

}  // namespace
}  // namespace millpond::test
