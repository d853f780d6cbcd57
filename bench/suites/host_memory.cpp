#include "suites/host_memory.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <future>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "core/sizes.h"

namespace millpond::bench {
namespace {

uint64_t word_at(uint64_t position) { return (position + 1) * 0x9E3779B97F4A7C15; }

}  // namespace

void for_each_piece(size_t bytes, size_t piece, const std::function<void(size_t offset)>& work) {
  constexpr size_t kThreads = 8;
  std::vector<std::future<void>> threads;
  for (size_t thread = 0; thread < kThreads; ++thread) {
    threads.push_back(std::async(std::launch::async, [=, &work] {
      for (size_t offset = thread * piece; offset < bytes; offset += kThreads * piece) {
        work(offset);
      }
    }));
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

void write_pattern(std::span<std::byte> memory, uint64_t position) {
  for (size_t offset = 0; offset < memory.size(); offset += sizeof(uint64_t)) {
    const uint64_t word = word_at(position + offset);
    std::memcpy(&memory[offset], &word, sizeof(word));
  }
}

void check_pattern(std::span<const std::byte> memory, uint64_t position) {
  for (size_t offset = 0; offset < memory.size(); offset += sizeof(uint64_t)) {
    const uint64_t word = word_at(position + offset);
    if (std::memcmp(&memory[offset], &word, sizeof(word)) != 0) {
      throw std::runtime_error("a copy delivered the wrong bytes");
    }
  }
}

Rotation::Rotation(std::span<std::byte> memory) : memory_(memory) {
  constexpr size_t kTouchBytes = 16 * kMiB;
  for_each_piece(memory.size(), kTouchBytes, [&](size_t offset) {
    write_pattern(memory.subspan(offset, kTouchBytes), offset);
  });
}

Rotation Rotation::pageable() {
  constexpr size_t kBytes = 2 * kGiB;
  void* data = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "cannot map host memory");
  }
  return Rotation({static_cast<std::byte*>(data), kBytes});
}

std::byte* Rotation::next(size_t bytes) {
  if (offset_ + bytes > memory_.size()) {
    offset_ = 0;
  }
  std::byte* part = &memory_[offset_];
  // The gap keeps the processor from fetching the next part while it reads this one.
  offset_ += round_up(bytes, 4 * kKiB) + (bytes < kMiB ? 16 * kKiB : 0);
  return part;
}

}  // namespace millpond::bench
