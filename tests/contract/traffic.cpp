#include "contract/traffic.h"

#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "contract/contract.h"

namespace millpond::test {
namespace {

constexpr size_t kThreads = 8;
constexpr int kStepsPerThread = 400;
constexpr size_t kLimitStep = 16 * kMiB;
constexpr size_t kLowestLimit = kTrafficLimit - 2 * kLimitStep;

// Relaxed, so that counting orders no threads and hides no race.
uint64_t add(std::atomic<uint64_t>& counter, uint64_t amount = 1) {
  return counter.fetch_add(amount, std::memory_order_relaxed);
}

/// Holds a block between two threads. Its stream carries the order from the one to the other.
struct Mailbox {
  std::mutex mutex;
  OwnedStream stream;
  Block block;
};

struct Shared {
  std::array<Mailbox, 4> mailboxes;
  OwnedStream common_stream;
  std::atomic<uint64_t> allocations{0};
  std::atomic<uint64_t> refusals{0};
  std::atomic<uint64_t> early_refusals{0};
  std::atomic<uint64_t> handovers{0};
  /// Totals that only rise: of bytes as they are asked for, and once they are freed or refused.
  std::atomic<uint64_t> asked_bytes{0};
  std::atomic<uint64_t> returned_bytes{0};
};

/// One thread's work. It ends with work still queued, on streams that it destroys.
class Worker {
 public:
  Worker(Shared& shared, uint64_t seed) : shared_(shared), random_(seed) {
    const std::array<Stream, 4> choices{own_, own_, shared.common_stream, per_thread_stream()};
    stream_ = choices[seed % choices.size()];
  }

  void run() {
    std::array<Block, 12> blocks;
    for (int step = 0; step < kStepsPerThread; ++step) {
      if (step % 50 == 0) {
        choose_route();
      }
      Block& block = blocks[pick(blocks.size())];
      if (block.data() == nullptr) {
        acquire(block);
      } else {
        dispose(block);
      }
      if (pick(100) == 0) {
        backend().synchronize(stream_);
      }
    }
    for (Block& block : blocks) {
      block.check(stream_);
      give_back(block);
    }
  }

 private:
  size_t pick(size_t count) { return random_() % count; }

  void give_back(Block& block) {
    const size_t bytes = block.data() != nullptr ? block.size() : 0;
    client_->give_back(block);
    add(shared_.returned_bytes, bytes);
  }

  void choose_route() {
    const Route route = kRoutes[pick(kRoutes.size())];
    const bool can_bind = stream_.handle() != per_thread_stream().handle();
    client_.emplace(route == Route::Bound && !can_bind ? Route::Raw : route, stream_);
  }

  void acquire(Block& block) {
    // Debug mode writes and reads back every byte of a freed block.
    const bool small = in_debug_mode() || pick(2) == 0;
    const size_t bytes = 1 + pick(small ? size_t{256} << pick(10) : kMiB << pick(5));
    const size_t alignment = size_t{256} << (pick(8) == 0 ? pick(14) : 0);
    const uint64_t returned_before = add(shared_.returned_bytes, 0);
    add(shared_.asked_bytes, bytes);
    const Result<void*> made = client_->allocate(bytes, alignment);
    if (made.error() == Error::MemoryAllocationFailed) {
      // However the threads ran, no more than this was wanted at any time during the call.
      const uint64_t most_wanted = add(shared_.asked_bytes, 0) - returned_before;
      add(shared_.early_refusals, most_wanted <= kLowestLimit / 4 * 3 ? 1 : 0);
      add(shared_.returned_bytes, bytes);
      add(shared_.refusals);
      return;
    }
    add(shared_.allocations);
    block = Block(made, bytes);
    block.fill(stream_);
  }

  void dispose(Block& block) {
    const size_t way = pick(8);
    if (way == 0) {
      trade(block);
      return;
    }
    const Stream reader = way <= 2 ? side_ : stream_;
    if (way <= 2) {
      backend().order(stream_, side_);
    }
    if (pick(4) == 0) {
      backend().delay(reader, std::chrono::microseconds(200));
    }
    block.check(reader);
    if (way == 1) {
      block.free(side_);
      add(shared_.returned_bytes, block.size());
      return;
    }
    if (way == 2) {
      EXPECT_OK(allocator().declare_use(block.data(), 0, side_));
    }
    give_back(block);
  }

  void trade(Block& block) {
    Mailbox& mailbox = shared_.mailboxes[pick(shared_.mailboxes.size())];
    const std::lock_guard guard(mailbox.mutex);
    backend().order(mailbox.stream, stream_);
    backend().order(stream_, mailbox.stream);
    std::swap(block, mailbox.block);
    add(shared_.handovers);
  }

  Shared& shared_;
  std::mt19937_64 random_;
  OwnedStream own_;
  OwnedStream side_;
  Stream stream_;
  std::optional<Client> client_;
};

/// Returns whether the limit changed.
bool disturb(uint64_t round) {
  if (round % 4 == 0) {
    EXPECT_OK(trim(device()));
  }
  const size_t limit = kTrafficLimit - round % 3 * kLimitStep;
  const Error error = set_memory_limit(device(), limit);
  EXPECT_TRUE(error == Error::Ok || error == Error::InvalidState) << last_error_message();
  const Result<PoolStats> now = pool_stats(device());
  EXPECT_LE(now->reserved_bytes, error == Error::Ok ? limit : now->limit_bytes);
  return error == Error::Ok;
}

}  // namespace

TrafficCounts run_traffic(const std::function<bool(uint64_t)>& go_on) {
  EXPECT_OK(set_memory_limit(device(), kTrafficLimit));
  Shared shared;
  std::atomic<uint64_t> tickets{0};
  std::atomic<uint64_t> finished{0};
  const auto start_workers = [&] {
    for (uint64_t seed = add(tickets); go_on(seed); seed = add(tickets)) {
      std::thread([&] {
        backend().enter_thread();
        Worker(shared, seed).run();
      }).join();
    }
    add(finished);
  };
  std::array<std::thread, kThreads> starters;
  for (std::thread& starter : starters) {
    starter = std::thread(start_workers);
  }
  uint64_t limit_changes = 0;
  for (uint64_t round = 0; add(finished, 0) < kThreads; ++round) {
    limit_changes += disturb(round) ? 1U : 0U;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  for (std::thread& starter : starters) {
    starter.join();
  }
  for (const Mailbox& mailbox : shared.mailboxes) {
    mailbox.block.check(mailbox.stream);
  }
  return {shared.allocations, shared.refusals,    shared.early_refusals,
          shared.handovers,   tickets - kThreads, limit_changes};
}

void expect_few_refusals(const TrafficCounts& counts) {
  const uint64_t requests = counts.allocations + counts.refusals;
  // The threads often want more than the limit, which turns down 4 to 7 requests in 100.
  EXPECT_LE(counts.refusals, requests / 8);
  // Only live blocks that share their pages with holes excuse an early one: at most 2 in 1,000.
  // Without virtual memory, one small block can keep a whole segment from use.
  if (device_info(device())->virtual_memory) {
    EXPECT_LE(counts.early_refusals, requests / 100);
  }
}

}  // namespace millpond::test
