#pragma once

#include "backends/cuda/hooks/blocks.h"
#include "pool/device/device_pool.h"

namespace millpond::cuda::hooks {

/// One of the library's pools, with the blocks that the hooks have from it. Thread-safe.
class ServedPool {
 public:
  explicit ServedPool(pool::DevicePool& pool) : pool_(pool) {}

  [[nodiscard]] pool::DevicePool& pool() const { return pool_; }
  Blocks& blocks() { return blocks_; }

  /// `on` is as for `DevicePool::allocate`.
  template <typename... On>
  [[gnu::always_inline]] Result<void*> allocate(size_t size, size_t alignment, Block block,
                                                On&&... on) noexcept {
    const Untagged untagged;
    const Result<void*> start = pool_.allocate(size, alignment, on...);
    block.range = {to_address(*start), to_address(*start) + size};
    if (start.ok() && !blocks_.add(block)) [[unlikely]] {
      report(pool_.deallocate(*start, on...));
      return Error::MemoryAllocationFailed;
    }
    return start;
  }

  /// False unless a block of the hooks' starts there.
  template <typename... On>
  [[gnu::always_inline]] bool deallocate(Address start, On&&... on) noexcept {
    if (!blocks_.remove(start)) [[unlikely]] {
      return false;
    }
    report(pool_.deallocate(to_pointer(start), on...));
    return true;
  }

  /// Whether the program also uses the pool itself, or through an adapter. It may say so wrongly
  /// while another thread allocates.
  bool has_other_users() noexcept;

 private:
  /// A tag's memory can be put to sleep, which no caller of the driver expects.
  class Untagged {
   public:
    Untagged() {
      if (pool::detail::any_tag_was_set.load(std::memory_order_relaxed)) [[unlikely]] {
        earlier_ = pool::choose_for_thread(pool::ThreadTag::kNone);
      }
    }
    ~Untagged() {
      if (earlier_) [[unlikely]] {
        pool::choose_for_thread(*earlier_);
      }
    }
    Untagged(const Untagged&) = delete;
    Untagged& operator=(const Untagged&) = delete;

   private:
    std::optional<pool::ThreadTag> earlier_;
  };

  pool::DevicePool& pool_;
  Blocks blocks_;
  std::atomic<bool> is_surely_shared_{false};
};

inline bool ServedPool::has_other_users() noexcept {
  // More than there can be threads in the middle of a call.
  constexpr uint64_t kMany = 256;
  if (is_surely_shared_.load(std::memory_order_relaxed)) {
    return true;
  }
  const uint64_t all = pool_.stats()->allocations;
  const uint64_t others = excess(all, blocks_.counts().added);
  if (others > kMany) {
    is_surely_shared_ = true;
  }
  return others != 0;
}

}  // namespace millpond::cuda::hooks
