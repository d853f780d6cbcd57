#include "support/workload.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace millpond::test {

using std::chrono::milliseconds;

int run_tests_or_skip() {
  if (const std::string why = why_backend_is_missing(); !why.empty()) {
    std::printf("Skipped: %s\n", why.c_str());
    return MILLPOND_SKIP_STATUS;
  }
  return RUN_ALL_TESTS();
}

PoolStats stats() {
  const Result<PoolStats> now = pool_stats(device());
  EXPECT_OK(now.error());
  EXPECT_EQ(now->reserved_bytes + now->host_bytes,
            now->live_bytes + now->cached_bytes + now->pending_bytes + now->graph_bytes);
  return *now;
}

bool in_debug_mode() {
  const char* setting = std::getenv("MILLPOND_DEBUG");
  return setting != nullptr && std::string_view(setting) != "0";
}

BoundStream bind(Stream stream) {
  Result<BoundStream> bound = BoundStream::bind(device(), stream);
  EXPECT_OK(bound.error());
  return *std::move(bound);
}

void delay(Stream stream) { backend().delay(stream, milliseconds(15)); }

Stall::Stall(Stream stream) {
  // compute-sanitizer runs one kernel at a time, so a closed gate would hold up every stream.
  if (in_debug_mode() || std::getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr) {
    delay(stream);
  } else {
    gate_ = backend().close_gate(stream);
  }
}

Stall::~Stall() {
  if (gate_) {
    backend().open_gate(*gate_);
  }
}

Block::Block(Result<void*> allocation, size_t bytes)
    : data_(static_cast<uint8_t*>(*allocation)), bytes_(bytes) {
  EXPECT_OK(allocation.error()) << "for " << bytes << " bytes";
}

Block& Block::operator=(Block&& other) noexcept {
  free();
  data_ = std::exchange(other.data_, nullptr);
  bytes_ = other.bytes_;
  value_ = other.value_;
  return *this;
}

void Block::fill(Stream stream) {
  static std::atomic<unsigned> fills{0};
  value_ = static_cast<uint8_t>(1 + fills.fetch_add(1, std::memory_order_relaxed) % 199);
  if (data_ != nullptr) {
    backend().fill(stream, data_, bytes_, value_);
  }
}

void Block::check(Stream stream) const {
  if (data_ != nullptr) {
    backend().check(stream, data_, bytes_, value_);
  }
}

void Block::use(Stream stream) {
  fill(stream);
  check(stream);
}

void Block::free() { allocator().deallocate(release(), 0); }

void Block::free(Stream stream) { allocator().deallocate_async(release(), 0, stream); }

void Block::free(BoundStream& bound) { bound.deallocate(release()); }

void use_temporary(Stream stream, size_t bytes) {
  Block block(stream, bytes);
  block.use(stream);
  block.free(stream);
}

std::vector<Block> occupy(Stream stream, size_t bytes, bool ordered) {
  std::vector<Block> blocks(in_debug_mode() ? 2 : std::clamp<size_t>(32 * kMiB / bytes, 2, 150));
  for (Block& block : blocks) {
    block = ordered ? Block(stream, bytes) : Block(bytes);
    block.fill(stream);
  }
  return blocks;
}

void scribble(Stream stream, size_t bytes, bool ordered) {
  for (Block& block : occupy(stream, bytes, ordered)) {
    block.check(stream);
    block.free(stream);
  }
}

std::vector<Block> exhaust(Stream stream, size_t bytes) {
  constexpr size_t kRunaway = 10'000;
  std::vector<Block> blocks;
  while (blocks.size() < kRunaway) {
    const Result<void*> next = allocator().allocate_async(bytes, 0, stream);
    if (!next.ok()) {
      EXPECT_EQ(next.error(), Error::MemoryAllocationFailed);
      return blocks;
    }
    blocks.emplace_back(next, bytes).fill(stream);
  }
  ADD_FAILURE() << "the pool never refused";
  return blocks;
}

size_t trim_down_to(size_t bytes) {
  for (int tries = 0;; ++tries) {
    EXPECT_OK(trim(device()));
    const size_t reserved = stats().reserved_bytes;
    if (reserved <= bytes || tries == 1000) {
      return reserved;
    }
    std::this_thread::sleep_for(milliseconds(1));
  }
}

}  // namespace millpond::test
