#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "pool/address_directory.h"
#include "pool/budget.h"
#include "pool/pages/asides.h"
#include "pool/pages/exported_page.h"
#include "pool/pages/page_memory.h"

namespace millpond::pool {

/// All the memory of one heap. It knows each page's handle, place, pins and mappings, and is the
/// only code that asks the page source for memory or addresses. Calls may throw std::bad_alloc,
/// losing nothing.
///
/// A page has one home address, and may be mapped at aliases too. Without virtual memory, a page is
/// a plain segment.
class PageTable {
 public:
  enum class Use : uint8_t { kBlocks, kRegion };

  /// Bytes that are in use through an alias.
  struct Moved {
    Range home;
    Address alias = 0;
  };

  /// `virtual_pages` may be null. The heap's addresses go in the directory, unless `owner` is null.
  PageTable(Pages& pages, VirtualPages* virtual_pages, Budget& budget, AddressOwner* owner)
      : source_(pages), virtual_source_(virtual_pages), budget_(budget), owner_(owner) {}
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;

  // Addresses.

  Result<Range> reserve(size_t size, AddressKind kind) DEVICE_LOCKED;
  /// For a home range; see `VirtualPages::reserve_sparse`.
  std::optional<Range> reserve_sparse(size_t size) DEVICE_LOCKED;
  /// Nothing is mapped there.
  Error unreserve(Range range) DEVICE_LOCKED;

  // Pages. The caller has seen that the budget has room for those it adds.

  /// Fills reserved addresses with pages, each at most `size_at(its start)`. All or nothing.
  Error add(Range range, Use use, const std::function<size_t(Address)>& size_at) DEVICE_LOCKED;
  /// One page for a region; see `VirtualPages::map_shared`. A second call takes up a failed one.
  Error add_shared(Range range, int& descriptor, bool writable) DEVICE_LOCKED;
  /// The usable range of a new plain segment.
  Result<Range> add_segment(size_t size, DeviceLock& lock) DEVICE_LOCKED;

  /// Marks the pages that start in the range, which nothing will touch again, for release.
  void disuse(Range range) DEVICE_LOCKED;
  /// Releases those in the range, with their aliases. A page that is pinned, or that another
  /// process holds, is left for a later call. With `lock`, the mutex is free during the driver's
  /// calls, and while those processes are asked to let go.
  Error release_unused(Range range, DeviceLock* lock = nullptr) DEVICE_LOCKED;
  /// The same for plain segments. Freeing one waits for the device, so none is during a capture.
  Error release_unused_segments(Fences& fences, DeviceLock& lock) DEVICE_LOCKED;
  /// For the end of the heap, which no other thread can reach.
  void release_all() noexcept;

  /// Maps the page at `home` a second time. The alias still needs `grant_access`.
  Error map_alias(Address home, Address alias) DEVICE_LOCKED;
  /// False if the page is pinned, and nothing was done; true also if it has been released. With
  /// `lock`, the mutex is free during the driver's call.
  Result<bool> unmap_alias(Address home, Address alias, DeviceLock* lock) DEVICE_LOCKED;
  Error grant_access(Range range) DEVICE_LOCKED;
  /// For every mapping, after the device's peers have changed. No `aside` is under way.
  Error grant_access_again() DEVICE_LOCKED;
  /// See `VirtualPages::discard`. No stream cache may be locked.
  void discard(Range range) { virtual_source_->discard(range); }

  // Other processes. A page keeps its memory while one of its loans is held.

  /// Null unless the page at `home` is in use, and mapped at `address`.
  std::shared_ptr<ExportedPage> mark_exported(Address home, Address address) DEVICE_LOCKED;
  /// The loan is already held.
  Result<LentPage> lend(ExportedPage& page, const std::shared_ptr<Loan>& loan) DEVICE_LOCKED;
  /// Asks for these pages back, and gives a process that still holds one, if any.
  std::optional<int> recall(std::span<const Range> pages, DeviceLock& lock) DEVICE_LOCKED;
  [[nodiscard]] bool is_lent(Address home) const DEVICE_LOCKED {
    return pages_.at(home).held_loan() != nullptr;
  }
  /// What is left of whole pages without those that are lent, in order.
  [[nodiscard]] std::vector<Range> unlent_stretches_in(Range pages) const DEVICE_LOCKED;

  // Sleep. Each of these pins the pages, and lets go of the mutex for all that it asks of the
  // driver. No `aside` is under way at the call. A page keeps its aliases through a sleep.

  /// Copies every page in use to `host`, which has room for `bytes_in_use`. All or nothing.
  Error save(Address host, std::span<const Moved> moved, CopyQueue& copies,
             DeviceLock& lock) DEVICE_LOCKED;
  /// Takes the memory from behind every page. A second call takes up a failed one.
  Error vacate(DeviceLock& lock) DEVICE_LOCKED;
  /// Puts it back, with what was saved. A failure leaves that saved, and the pages vacant.
  Error restore(std::span<const Moved> moved, CopyQueue& copies, DeviceLock& lock) DEVICE_LOCKED;

  [[nodiscard]] size_t bytes_in_use() const DEVICE_LOCKED;
  /// What `restore` would add to the reserved bytes.
  [[nodiscard]] size_t missing_bytes() const DEVICE_LOCKED;
  [[nodiscard]] bool has_saved_pages() const DEVICE_LOCKED;

  /// Where the byte at a home address has been saved, or 0.
  [[nodiscard]] Address saved_at(Address address) const DEVICE_LOCKED;

  // One page that is in use, while the rest of the heap goes on. These let go of the mutex for all
  // that they ask of the driver, and a second call takes up a failed one.

  /// With a value, the page is napping, and has that many live bytes. It counts as held by the
  /// heap whether or not it has memory.
  void set_napping(Address home, std::optional<size_t> live_bytes) DEVICE_LOCKED;
  [[nodiscard]] bool is_napping(Address home) const DEVICE_LOCKED {
    return pages_.at(home).nap.has_value();
  }
  [[nodiscard]] bool has_napping_pages() const DEVICE_LOCKED { return napping_pages_ != 0; }
  [[nodiscard]] bool has_memory(Address home) const DEVICE_LOCKED {
    return pages_.at(home).memory.exists();
  }
  /// Takes its memory away.
  Error vacate(Address home, DeviceLock& lock) DEVICE_LOCKED;
  /// Gives it memory if it has none, and makes it usable at all its addresses.
  Error occupy(Address home, DeviceLock& lock) DEVICE_LOCKED;

  // Host memory.

  [[nodiscard]] bool is_on_host(Address home) const DEVICE_LOCKED {
    return pages_.at(home).memory.is_on_host();
  }
  /// While more calls have said true than false, new pages are made there.
  void want_growth_on_host(bool is_wanted) DEVICE_LOCKED { host_wishes_ += is_wanted ? 1 : -1; }
  /// Gives these pages new memory on the other side, with the same contents. No work may use them.
  /// After a failure, each has its contents on one side, and needs `occupy`.
  Error move(std::span<const Range> pages, bool to_host, CopyQueue& copies,
             DeviceLock& lock) DEVICE_LOCKED;
  Error require_host_pages() { return virtual_source_->require_host_pages(); }

  // Plain allocations, which are counted as reserved but are not pages.

  Result<Address> allocate_plain(size_t size, AddressKind kind, DeviceLock& lock) DEVICE_LOCKED;
  Error free_plain(Range range, AddressKind kind, DeviceLock& lock) DEVICE_LOCKED;

  /// Runs `body(page source)` with the mutex free, on memory that no cache has meanwhile.
  template <typename Body>
  auto aside(DeviceLock& lock, Body body) DEVICE_LOCKED {
    return asides_.run(lock, [&] { return body(source_); });
  }
  [[nodiscard]] bool has_asides() const DEVICE_LOCKED { return asides_.any(); }
  /// As `Asides::wait`. A foreign source is never waited for, as its code may be waiting for this
  /// thread.
  bool wait_for_asides(DeviceLock& lock) DEVICE_LOCKED {
    return owner_ != nullptr && asides_.wait(lock);
  }

  // Questions.

  /// From the first to the last edge of a page in `range`, which is backed: its whole pages, if it
  /// has any. With no edge, the start is past the end.
  [[nodiscard]] Range whole_pages_in(Range range) const DEVICE_LOCKED;
  /// The pages that `range` touches.
  [[nodiscard]] Range pages_around(Range range) const DEVICE_LOCKED;
  /// Those that start in the range, in order.
  [[nodiscard]] std::vector<Range> list(Range range, bool only_in_use) const DEVICE_LOCKED;
  /// The stretches of `range` that have no page, in order. The last may be empty.
  [[nodiscard]] std::vector<Range> gaps_in(Range range) const DEVICE_LOCKED;
  [[nodiscard]] bool has_page_in(Range range) const DEVICE_LOCKED;

  /// Wherever they are, with those that are napping.
  [[nodiscard]] size_t reserved(Use use) const DEVICE_LOCKED {
    return held_[static_cast<size_t>(use)];
  }
  /// On the device.
  [[nodiscard]] const ByteCounter& reserved() const DEVICE_LOCKED { return reserved_; }
  [[nodiscard]] const ByteCounter& on_host() const DEVICE_LOCKED { return on_host_; }
  [[nodiscard]] size_t napping_live_bytes() const DEVICE_LOCKED { return napping_live_bytes_; }
  void reset_peak() DEVICE_LOCKED {
    reserved_.reset_peak();
    on_host_.reset_peak();
  }
  /// The bytes on the device, counted afresh.
  [[nodiscard]] size_t recount() const DEVICE_LOCKED;
  [[nodiscard]] uint64_t calls() const { return calls_.load(std::memory_order_relaxed); }

  /// For RDMA: no page gets an alias, and only the user's own calls give one back.
  void keep_in_place() DEVICE_LOCKED { stay_ = true; }
  [[nodiscard]] bool pages_stay() const DEVICE_LOCKED { return stay_; }

  [[nodiscard]] size_t total_bytes() const { return source_.total_bytes(); }
  /// What the limit leaves where the heap grows.
  [[nodiscard]] size_t room() const DEVICE_LOCKED { return budget_at(host_wishes_ != 0).room(); }
  /// Asks the driver. No growth past this can succeed.
  size_t headroom() DEVICE_LOCKED { return headroom_at(host_wishes_ != 0); }
  size_t headroom_at(bool on_host) {
    return on_host ? virtual_source_->host_headroom() : source_.headroom();
  }
  [[nodiscard]] Budget& budget_at(bool on_host) const { return on_host ? budget_.host() : budget_; }

 private:
  struct Alias {
    Address start = 0;
    bool is_mapped = true;
  };

  struct Page {
    size_t size = 0;
    Use use = Use::kBlocks;
    /// False for a page that is on its way back to the system.
    bool in_use = false;
    bool writable = true;
    /// While there is one, only its holder may change the page's memory or remove it.
    uint32_t pins = 0;
    PageMemory memory;
    /// The plain allocation around a segment.
    Range allocation;
    /// Where its contents have been saved on the host, or 0.
    Address backup = 0;
    std::vector<Alias> aliases;
    std::shared_ptr<ExportedPage> exported;
    /// See `set_napping`.
    std::optional<size_t> nap;

    [[nodiscard]] const Loan* held_loan() const DEVICE_LOCKED {
      return exported != nullptr ? exported->held_loan() : nullptr;
    }
  };
  using Entry = std::map<Address, Page>::iterator;
  class Pins;

  static Range range_of(const std::pair<const Address, Page>& entry) {
    return {entry.first, entry.first + entry.second.size};
  }
  VirtualPages& call() {
    calls_.fetch_add(1, std::memory_order_relaxed);
    return *virtual_source_;
  }
  Range list_in_directory(Range range, AddressKind kind) DEVICE_LOCKED;
  void count_in(const Page& page, Budget::Claim& claim) DEVICE_LOCKED;
  void count_out(const Page& page) DEVICE_LOCKED;

  /// Fails if the limit has no room for it, unless `claim` has.
  Error attach(Page& page, Address start, Budget::Claim* claim, DeviceLock* lock) DEVICE_LOCKED;
  template <typename Run>
  Error detach(Page& page, Address start, Run run) DEVICE_LOCKED;
  template <typename Work>
  Error pinned_aside(Page& page, DeviceLock* lock, Work work) DEVICE_LOCKED;
  Error vacate(Entry entry, DeviceLock& lock) DEVICE_LOCKED;
  Error grant_access(Entry entry) DEVICE_LOCKED;
  Error fill(Range range, Use use, const std::function<size_t(Address)>& size_at) DEVICE_LOCKED;
  Error restore(const Pins& pins, CopyQueue& copies, DeviceLock& lock) DEVICE_LOCKED;
  Error map_aliases(Page& page, DeviceLock& lock) DEVICE_LOCKED;
  enum class Direction : bool { kToHost, kFromHost };
  Error copy_moved(std::span<const Moved> moved, Direction direction, CopyQueue& copies,
                   DeviceLock& lock) DEVICE_LOCKED;
  Error catch_up_on_grants() DEVICE_LOCKED;
  Page& unpinned(Address home, DeviceLock& lock) DEVICE_LOCKED;
  Error replace_memory(Range page, PageMemory& twin, Range twins_place, Budget::Claim& claim,
                       DeviceLock& lock) DEVICE_LOCKED;

  Pages& source_;
  VirtualPages* virtual_source_;
  Budget& budget_;
  AddressOwner* owner_;
  std::map<Address, Page> pages_ DEVICE_GUARDED;
  ByteCounter reserved_ DEVICE_GUARDED;
  ByteCounter on_host_ DEVICE_GUARDED;
  /// By `Use`.
  std::array<size_t, 2> held_ DEVICE_GUARDED{};
  size_t napping_pages_ DEVICE_GUARDED = 0;
  size_t napping_live_bytes_ DEVICE_GUARDED = 0;
  int host_wishes_ DEVICE_GUARDED = 0;
  bool stay_ DEVICE_GUARDED = false;
  /// The peers changed while a page was pinned.
  bool owes_grants_ DEVICE_GUARDED = false;
  Asides asides_;
  std::atomic<uint64_t> calls_{0};
};

}  // namespace millpond::pool
