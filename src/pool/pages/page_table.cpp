#include "pool/pages/page_table.h"

#include <algorithm>

#include "core/containers.h"

namespace millpond::pool {
namespace {

// Whatever happened, no copy may be left running on memory that is about to go.
Error finish(CopyQueue& copies) { return copies.wait() == Error::Ok ? Error::Ok : copies.wait(); }

Error recall_each(const Loans& loans) {
  for (const std::shared_ptr<Loan>& loan : loans) {
    loan->recall();
  }
  return Error::Ok;
}

}  // namespace

/// Pins the table's pages for its scope. One that is pinned already is on its way out.
class PageTable::Pins {
 public:
  Pins(PageTable& table, bool only_in_use) DEVICE_LOCKED {
    for (auto entry = table.pages_.begin(); entry != table.pages_.end(); ++entry) {
      if (entry->second.pins == 0 && (entry->second.in_use || !only_in_use)) {
        entries_.push_back(entry);
      }
    }
    for (const Entry entry : entries_) {
      ++entry->second.pins;
    }
  }
  ~Pins() DEVICE_LOCKED {
    for (const Entry entry : entries_) {
      --entry->second.pins;
    }
  }
  Pins(const Pins&) = delete;
  Pins& operator=(const Pins&) = delete;

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

void PageTable::count_in(const Page& page, Budget::Claim& claim) {
  claim.commit(page.size);
  (page.memory.is_on_host() ? on_host_ : reserved_).add(page.size);
  held_[static_cast<size_t>(page.use)] += page.nap ? 0 : page.size;
}

void PageTable::count_out(const Page& page) {
  budget_at(page.memory.is_on_host()).give_back(page.size);
  (page.memory.is_on_host() ? on_host_ : reserved_).remove(page.size);
  held_[static_cast<size_t>(page.use)] -= page.nap ? 0 : page.size;
}

Result<Range> PageTable::reserve(size_t size, AddressKind kind) {
  const Result<Address> start = call().reserve(size);
  MILLPOND_TRY(start.error());
  return list_in_directory({*start, *start + size}, kind);
}

std::optional<Range> PageTable::reserve_sparse(size_t size) {
  const std::optional<Address> start = virtual_source_->reserve_sparse(size);
  if (!start) {
    return std::nullopt;
  }
  return list_in_directory({*start, *start + size}, AddressKind::kHome);
}

Range PageTable::list_in_directory(Range range, AddressKind kind) {
  try {
    address_directory.add(range, *owner_, kind);
  } catch (const std::bad_alloc&) {
    (void)call().unreserve(range);
    throw;
  }
  return range;
}

// Out of the directory first, as the addresses may pass to another pool at once.
Error PageTable::unreserve(Range range) {
  const AddressKind kind = address_directory.find(range.start).kind;
  address_directory.remove(range);
  const Error error = call().unreserve(range);
  if (error != Error::Ok) {
    address_directory.add(range, *owner_, kind);
  }
  return error;
}

// The mutex is let go of if `lock` is given; the page is then pinned.
Error PageTable::attach(Page& page, Address start, Budget::Claim* claim, DeviceLock* lock) {
  PageMemory memory = page.memory;
  Budget& budget = budget_at(memory.is_on_host());
  const size_t missing = memory.exists() || claim != nullptr ? 0 : page.size;
  if (missing > budget.room()) {
    return fail(Error::MemoryAllocationFailed, "a page of %s would pass the %s limit",
                SizeText(missing).c_str(), memory.is_on_host() ? "host" : "device's");
  }
  Budget::Claim own_claim(budget, missing);
  const auto work = [&, home = Range{start, start + page.size}] {
    return memory.attach(home, *virtual_source_, calls_);
  };
  const Error error = lock != nullptr ? lock->without(work) : work();
  if (memory.exists() && !page.memory.exists()) {
    count_in(page, claim != nullptr ? *claim : own_claim);
  }
  page.memory = memory;
  return error;
}

template <typename Work>
Error PageTable::pinned_aside(Page& page, DeviceLock* lock, Work work) {
  if (lock == nullptr) {
    return work();
  }
  ++page.pins;
  const Error error = aside(*lock, [&](Pages& /*source*/) { return work(); });
  --page.pins;
  return error;
}

// `run` makes the driver's calls, with the mutex or without. No page that is going gets a new
// alias.
template <typename Run>
Error PageTable::detach(Page& page, Address start, Run run) {
  PageMemory memory = page.memory;
  size_t unmapped = 0;
  const Error error = run([&, size = page.size, aliases = std::span<const Alias>(page.aliases)] {
    for (const Alias& alias : aliases) {
      MILLPOND_TRY(alias.is_mapped ? call().unmap({alias.start, alias.start + size}) : Error::Ok);
      ++unmapped;
    }
    return memory.detach({start, start + size}, *virtual_source_, calls_);
  });
  if (page.memory.exists() && !memory.exists()) {
    count_out(page);
  }
  for (Alias& alias : std::span(page.aliases).first(unmapped)) {
    alias.is_mapped = false;
  }
  page.memory = memory;
  return error;
}

Error PageTable::vacate(Entry entry, DeviceLock& lock) {
  return detach(entry->second, entry->first,
                [&](auto work) DEVICE_LOCKED { return lock.without(work); });
}

Error PageTable::fill(Range range, Use use, const std::function<size_t(Address)>& size_at) {
  const bool on_host = host_wishes_ != 0;
  Budget::Claim claim(budget_at(on_host), range.size());
  for (Address start = range.start; start < range.end;) {
    Page& page = pages_[start];
    page.size = std::min(size_at(start), range.end - start);
    page.use = use;
    page.in_use = true;
    page.memory = PageMemory::to_be_made(on_host);
    MILLPOND_TRY(attach(page, start, &claim, nullptr));
    start += page.size;
  }
  return grant_access(range);
}

Error PageTable::add(Range range, Use use, const std::function<size_t(Address)>& size_at) {
  const Error error =
      catch_host_exhaustion([&]() DEVICE_LOCKED { return fill(range, use, size_at); });
  if (error != Error::Ok) {
    disuse(range);
    (void)release_unused(range);
  }
  return error;
}

Error PageTable::add_shared(Range range, int& descriptor, bool writable) {
  const Entry entry = pages_.try_emplace(range.start).first;
  Page& page = entry->second;
  page.size = range.size();
  page.use = Use::kRegion;
  page.writable = writable;
  if (!page.memory.exists()) {
    Budget::Claim claim(budget_, page.size);
    MILLPOND_TRY(call().map_shared(range, descriptor));
    page.memory = PageMemory::shared();
    count_in(page, claim);
  }
  MILLPOND_TRY(grant_access(entry));
  page.in_use = true;
  return Error::Ok;
}

Result<Address> PageTable::allocate_plain(size_t size, AddressKind kind, DeviceLock& lock) {
  Budget::Claim claim(budget_, size);
  calls_.fetch_add(1, std::memory_order_relaxed);
  const Result<Address> start = aside(lock, [&](Pages& source) -> Result<Address> {
    const Result<Address> made = source.allocate_segment(size);
    try {
      if (made.ok() && owner_ != nullptr) {
        address_directory.add({*made, *made + size}, *owner_, kind);
      }
    } catch (const std::bad_alloc&) {
      (void)source.free_segment({*made, *made + size});
      throw;
    }
    return made;
  });
  if (start.ok()) {
    count_in({.size = size}, claim);
  }
  return start;
}

Error PageTable::free_plain(Range range, AddressKind kind, DeviceLock& lock) {
  calls_.fetch_add(1, std::memory_order_relaxed);
  MILLPOND_TRY(aside(lock, [&](Pages& source) {
    if (owner_ != nullptr) {
      address_directory.remove(range);
    }
    const Error error = source.free_segment(range);
    if (error != Error::Ok && owner_ != nullptr) {
      address_directory.add(range, *owner_, kind);
    }
    return error;
  }));
  count_out({.size = range.size()});
  return Error::Ok;
}

Result<Range> PageTable::add_segment(size_t size, DeviceLock& lock) {
  // The entry is made first, so that nothing can fail between the allocation and its entry.
  std::map<Address, Page> holder{{0, {}}};
  auto node = holder.extract(0);
  const Result<Address> start = allocate_plain(size, AddressKind::kHome, lock);
  MILLPOND_TRY(start.error());
  const Range usable{round_up(*start, kCell), round_down(*start + size, kCell)};
  node.key() = usable.start;
  node.mapped() = {.size = usable.size(), .in_use = true, .allocation = {*start, *start + size}};
  pages_.insert(std::move(node));
  return usable;
}

void PageTable::disuse(Range range) {
  for (auto entry = pages_.lower_bound(range.start);
       entry != pages_.end() && entry->first < range.end; ++entry) {
    entry->second.in_use = false;
  }
}

Error PageTable::release_unused(Range range, DeviceLock* lock) {
  for (auto entry = pages_.lower_bound(range.start);
       entry != pages_.end() && entry->first < range.end;) {
    Page& page = entry->second;
    if (!page.in_use && page.pins == 0 && page.held_loan() != nullptr && lock != nullptr) {
      MILLPOND_TRY(pinned_aside(page, lock,
                                [loans = page.exported->loans()] { return recall_each(loans); }));
    }
    const bool goes = !page.in_use && page.pins == 0 && page.held_loan() == nullptr;
    const auto run = [&](auto work) DEVICE_LOCKED {
      return pinned_aside(page, page.memory.exists() ? lock : nullptr, work);
    };
    MILLPOND_TRY(goes ? detach(page, entry->first, run) : Error::Ok);
    entry = goes ? pages_.erase(entry) : std::next(entry);
  }
  return Error::Ok;
}

Error PageTable::release_unused_segments(Fences& fences, DeviceLock& lock) {
  Address from = 0;
  for (auto entry = pages_.begin(); entry != pages_.end(); entry = pages_.lower_bound(from)) {
    from = entry->first + 1;
    if (entry->second.in_use) {
      continue;
    }
    if (fences.knows_of_capture()) {
      break;
    }
    // Out of the table, as another thread may be given the same addresses meanwhile.
    auto node = pages_.extract(entry);
    if (const Error error = free_plain(node.mapped().allocation, AddressKind::kHome, lock);
        error != Error::Ok) {
      pages_.insert(std::move(node));
      return error;
    }
  }
  return Error::Ok;
}

void PageTable::release_all() noexcept MILLPOND_UNANALYSED {
  for (auto& [start, page] : pages_) {
    if (page.allocation.empty()) {
      (void)detach(page, start, [](auto work) { return work(); });
      continue;
    }
    if (owner_ != nullptr) {
      address_directory.remove(page.allocation);
    }
    (void)source_.free_segment(page.allocation);
  }
  pages_.clear();
}

Error PageTable::map_alias(Address home, Address alias) {
  Page& page = pages_.at(home);
  reserve_more(page.aliases, 1);
  MILLPOND_TRY(call().map({alias, alias + page.size}, page.memory.handle()));
  page.aliases.push_back({alias});
  return Error::Ok;
}

Result<bool> PageTable::unmap_alias(Address home, Address alias, DeviceLock* lock) {
  const auto entry = pages_.find(home);
  if (entry == pages_.end()) {
    return true;
  }
  Page& page = entry->second;
  const auto is_it = [=](const Alias& each) { return each.start == alias; };
  const auto found = std::find_if(page.aliases.begin(), page.aliases.end(), is_it);
  if (found == page.aliases.end()) {
    return true;
  }
  if (page.pins != 0) {
    return false;
  }
  if (found->is_mapped) {
    MILLPOND_TRY(pinned_aside(page, lock, [&, size = page.size] {
      return call().unmap({alias, alias + size});
    }));
  }
  std::erase_if(page.aliases, is_it);
  return true;
}

Error PageTable::grant_access(Range range) { return call().grant_access(range, true); }

Error PageTable::grant_access(Entry entry) {
  const Page& page = entry->second;
  for (const Alias& alias : page.aliases) {
    MILLPOND_TRY(alias.is_mapped ? grant_access({alias.start, alias.start + page.size})
                                 : Error::Ok);
  }
  return page.memory.is_mapped() ? call().grant_access(range_of(*entry), page.writable) : Error::Ok;
}

Error PageTable::grant_access_again() {
  for (auto entry = pages_.begin(); entry != pages_.end(); ++entry) {
    if (entry->second.pins != 0) {
      owes_grants_ = true;
    } else {
      MILLPOND_TRY(grant_access(entry));
    }
  }
  return Error::Ok;
}

Error PageTable::catch_up_on_grants() {
  MILLPOND_TRY(owes_grants_ ? grant_access_again() : Error::Ok);
  owes_grants_ = false;
  return Error::Ok;
}

std::shared_ptr<ExportedPage> PageTable::mark_exported(Address home, Address address) {
  const auto entry = pages_.find(home);
  if (entry == pages_.end() || !entry->second.in_use) {
    return nullptr;
  }
  Page& page = entry->second;
  const auto is_it = [=](const Alias& alias) { return alias.start == address; };
  if (address != home && std::none_of(page.aliases.begin(), page.aliases.end(), is_it)) {
    return nullptr;
  }
  if (page.exported == nullptr) {
    page.exported = std::make_shared<ExportedPage>(home);
  }
  return page.exported;
}

Result<LentPage> PageTable::lend(ExportedPage& page, const std::shared_ptr<Loan>& loan) {
  const Page& own = pages_.at(page.home());
  if (!own.in_use) {
    return fail(Error::NotFound, "that memory has been freed");
  }
  if (own.nap || own.memory.is_on_host()) {
    return fail(Error::InvalidState, "that memory is %s", own.nap ? "asleep" : "on the host");
  }
  page.add(loan);
  return LentPage{own.memory.handle(), own.size};
}

std::optional<int> PageTable::recall(std::span<const Range> pages, DeviceLock& lock) {
  Loans loans;
  for (const Range home : pages) {
    if (const Page& page = pages_.at(home.start); page.held_loan() != nullptr) {
      loans.insert(loans.end(), page.exported->loans().begin(), page.exported->loans().end());
    }
  }
  std::sort(loans.begin(), loans.end());
  loans.erase(std::unique(loans.begin(), loans.end()), loans.end());
  (void)(loans.empty() ? Error::Ok : lock.without([&] { return recall_each(loans); }));
  const auto held =
      std::find_if(loans.begin(), loans.end(), [](const auto& loan) { return loan->is_held(); });
  return held != loans.end() ? std::optional((*held)->process()) : std::nullopt;
}

std::vector<Range> PageTable::unlent_stretches_in(Range pages) const {
  std::vector<Range> stretches;
  for (auto entry = pages_.lower_bound(pages.start);
       entry != pages_.end() && entry->first < pages.end; ++entry) {
    if (entry->second.held_loan() != nullptr) {
      stretches.push_back({std::exchange(pages.start, range_of(*entry).end), entry->first});
    }
  }
  stretches.push_back(pages);
  std::erase_if(stretches, [](Range stretch) { return stretch.empty(); });
  return stretches;
}

// The backups of neighbouring pages are neighbours too.
Error PageTable::copy_moved(std::span<const Moved> moved, Direction direction, CopyQueue& copies,
                            DeviceLock& lock) {
  for (const Moved& part : virtual_source_->aliases_share_bytes() ? moved.first(0) : moved) {
    const auto& [start, page] = *std::prev(pages_.upper_bound(part.home.start));
    const auto copy = [&, backup = page.backup + (part.home.start - start)] {
      if (direction == Direction::kToHost) {
        return copies.add(backup, part.alias, part.home.size());
      }
      discard(part.home);
      return copies.add(part.alias, backup, part.home.size());
    };
    MILLPOND_TRY(page.backup != 0 ? lock.without(copy) : Error::Ok);
  }
  return Error::Ok;
}

Error PageTable::save(Address host, std::span<const Moved> moved, CopyQueue& copies,
                      DeviceLock& lock) {
  Error error = Error::Ok;
  {
    const Pins pins(*this, true);
    for (const Entry entry : pins.entries()) {
      const Range home = range_of(*entry);
      const Address backup = entry->second.backup = std::exchange(host, host + home.size());
      error = error != Error::Ok
                  ? error
                  : lock.without([&] { return copies.add(backup, home.start, home.size()); });
    }
    error = error != Error::Ok ? error : copy_moved(moved, Direction::kToHost, copies, lock);
    const Error finished = lock.without([&] { return finish(copies); });
    error = finished != Error::Ok ? finished : error;
    for (const Entry entry : pins.entries()) {
      entry->second.backup = error == Error::Ok ? entry->second.backup : 0;
    }
  }
  // The heap stays awake after a failure.
  if (error != Error::Ok) {
    (void)catch_up_on_grants();
  }
  return error;
}

Error PageTable::vacate(DeviceLock& lock) {
  const Pins pins(*this, false);
  for (const Entry entry : pins.entries()) {
    MILLPOND_TRY(vacate(entry, lock));
  }
  return Error::Ok;
}

// The page is pinned, so its list stays as it is.
Error PageTable::map_aliases(Page& page, DeviceLock& lock) {
  for (Alias& alias : page.aliases) {
    const Range range{alias.start, alias.start + page.size};
    const auto map = [&, handle = page.memory.handle()] { return call().map(range, handle); };
    MILLPOND_TRY(alias.is_mapped ? Error::Ok : lock.without(map));
    alias.is_mapped = true;
    MILLPOND_TRY(lock.without([&] { return call().grant_access(range, true); }));
  }
  return Error::Ok;
}

// Each page's copy runs while the next is being mapped.
Error PageTable::restore(const Pins& pins, CopyQueue& copies, DeviceLock& lock) {
  Budget::Claim claim(budget_, missing_bytes());
  for (const Entry entry : pins.entries()) {
    Page& page = entry->second;
    MILLPOND_TRY(attach(page, entry->first, page.memory.is_on_host() ? nullptr : &claim, &lock));
    const auto grant_and_copy = [&, home = range_of(*entry), backup = entry->second.backup] {
      MILLPOND_TRY(call().grant_access(home, true));
      return backup != 0 ? copies.add(home.start, backup, home.size()) : Error::Ok;
    };
    MILLPOND_TRY(lock.without(grant_and_copy));
    MILLPOND_TRY(map_aliases(entry->second, lock));
  }
  return Error::Ok;
}

Error PageTable::restore(std::span<const Moved> moved, CopyQueue& copies, DeviceLock& lock) {
  const bool has_contents = has_saved_pages();
  const Pins pins(*this, true);
  owes_grants_ = false;
  Error error = restore(pins, copies, lock);
  error = error != Error::Ok ? error : copy_moved(moved, Direction::kFromHost, copies, lock);
  MILLPOND_TRY(has_contents ? lock.without([&] { return finish(copies); }) : Error::Ok);
  for (const Entry entry : pins.entries()) {
    error = error == Error::Ok && owes_grants_ ? grant_access(entry) : error;
  }
  for (const Entry entry : pins.entries()) {
    if (error == Error::Ok) {
      entry->second.backup = 0;
    } else {
      (void)vacate(entry, lock);
    }
  }
  return error;
}

Address PageTable::saved_at(Address address) const {
  const auto after = pages_.upper_bound(address);
  if (after == pages_.begin()) {
    return 0;
  }
  const auto& [start, page] = *std::prev(after);
  return page.backup != 0 && address < start + page.size ? page.backup + (address - start) : 0;
}

void PageTable::set_napping(Address home, std::optional<size_t> live_bytes) {
  Page& page = pages_.at(home);
  napping_pages_ += (live_bytes ? 1 : 0) - (page.nap ? size_t{1} : 0);
  napping_live_bytes_ += live_bytes.value_or(0) - page.nap.value_or(0);
  if (page.nap && !live_bytes && !page.memory.exists()) {
    held_[static_cast<size_t>(page.use)] -= page.size;
  }
  page.nap = live_bytes;
}

// A trim pins a page that is in use while it unmaps an alias of it.
PageTable::Page& PageTable::unpinned(Address home, DeviceLock& lock) {
  Page& page = pages_.at(home);
  while (page.pins != 0 && wait_for_asides(lock)) {
  }
  return page;
}

Error PageTable::vacate(Address home, DeviceLock& lock) {
  Page& page = unpinned(home, lock);
  return detach(page, home,
                [&](auto work) DEVICE_LOCKED { return pinned_aside(page, &lock, work); });
}

Error PageTable::occupy(Address home, DeviceLock& lock) {
  Page& page = unpinned(home, lock);
  ++page.pins;
  const Error error = catch_host_exhaustion([&]() DEVICE_LOCKED {
    MILLPOND_TRY(attach(page, home, nullptr, &lock));
    MILLPOND_TRY(lock.without(
        [&, range = Range{home, home + page.size}] { return call().grant_access(range, true); }));
    return map_aliases(page, lock);
  });
  --page.pins;
  return error == Error::Ok ? catch_up_on_grants() : error;
}

Error PageTable::replace_memory(Range page, PageMemory& twin, Range twins_place,
                                Budget::Claim& claim, DeviceLock& lock) {
  MILLPOND_TRY(lock.without([&] { return twin.unmap(twins_place, *virtual_source_, calls_); }));
  MILLPOND_TRY(vacate(page.start, lock));
  Page& own = pages_.at(page.start);
  own.memory = std::exchange(twin, {});
  count_in(own, claim);
  return occupy(page.start, lock);
}

Error PageTable::move(std::span<const Range> pages, bool to_host, CopyQueue& copies,
                      DeviceLock& lock) {
  std::vector<PageMemory> twins(pages.size(), PageMemory::to_be_made(to_host));
  std::vector<Range> places;
  for (const Range page : pages) {
    const Address start = places.empty() ? 0 : places.back().end;
    places.push_back({start, start + page.size()});
  }
  const size_t bytes = places.back().end;
  if (bytes > budget_at(to_host).room()) {
    return fail(Error::MemoryAllocationFailed, "another thread took the room for the pages");
  }
  Budget::Claim claim(budget_at(to_host), bytes);
  const Result<Address> scratch = call().reserve(bytes);
  MILLPOND_TRY(scratch.error());
  for (Range& place : places) {
    place = {*scratch + place.start, *scratch + place.end};
  }
  const auto fill_twins = [&] {
    for (size_t index = 0; index < pages.size(); ++index) {
      MILLPOND_TRY(twins[index].attach(places[index], *virtual_source_, calls_));
      MILLPOND_TRY(call().grant_access(places[index], true));
      MILLPOND_TRY(copies.add(places[index].start, pages[index].start, pages[index].size()));
    }
    return Error::Ok;
  };
  Error error = aside(lock, [&](Pages& /*source*/) {
    const Error queued = fill_twins();
    const Error finished = finish(copies);
    return queued != Error::Ok ? queued : finished;
  });
  for (size_t index = 0; index < pages.size(); ++index) {
    error = error != Error::Ok
                ? error
                : replace_memory(pages[index], twins[index], places[index], claim, lock);
    (void)twins[index].detach(places[index], *virtual_source_, calls_);
  }
  // Nothing else knows of the addresses, so there is no later chance.
  if (const Range spare{*scratch, *scratch + bytes}; call().unreserve(spare) != Error::Ok) {
    (void)call().unreserve(spare);
  }
  return error;
}

size_t PageTable::bytes_in_use() const {
  size_t bytes = 0;
  for (const auto& [start, page] : pages_) {
    bytes += page.in_use ? page.size : 0;
  }
  return bytes;
}

size_t PageTable::missing_bytes() const {
  size_t bytes = 0;
  for (const auto& [start, page] : pages_) {
    bytes += page.in_use && !page.memory.exists() && !page.memory.is_on_host() ? page.size : 0;
  }
  return bytes;
}

bool PageTable::has_saved_pages() const {
  return std::any_of(pages_.begin(), pages_.end(), [](const auto& entry) {
    return entry.second.in_use && entry.second.backup != 0;
  });
}

size_t PageTable::recount() const {
  size_t bytes = 0;
  for (const auto& [start, page] : pages_) {
    bytes += page.memory.exists() && !page.memory.is_on_host() ? page.size : page.allocation.size();
  }
  return bytes;
}

Range PageTable::whole_pages_in(Range range) const {
  const Range first = range_of(*std::prev(pages_.upper_bound(range.start)));
  const Range last =
      range.end <= first.end ? first : range_of(*std::prev(pages_.lower_bound(range.end)));
  return {first.start == range.start ? first.start : first.end,
          last.end == range.end ? last.end : last.start};
}

Range PageTable::pages_around(Range range) const {
  return {std::prev(pages_.upper_bound(range.start))->first,
          range_of(*std::prev(pages_.lower_bound(range.end))).end};
}

std::vector<Range> PageTable::list(Range range, bool only_in_use) const {
  std::vector<Range> found;
  for (auto entry = pages_.lower_bound(range.start);
       entry != pages_.end() && entry->first < range.end; ++entry) {
    if (entry->second.in_use || !only_in_use) {
      found.push_back(range_of(*entry));
    }
  }
  return found;
}

std::vector<Range> PageTable::gaps_in(Range range) const {
  std::vector<Range> gaps;
  for (auto entry = pages_.lower_bound(range.start);
       entry != pages_.end() && entry->first < range.end; ++entry) {
    if (range.start < entry->first) {
      gaps.push_back({range.start, entry->first});
    }
    range.start = range_of(*entry).end;
  }
  gaps.push_back(range);
  return gaps;
}

bool PageTable::has_page_in(Range range) const {
  const auto first = pages_.lower_bound(range.start);
  return first != pages_.end() && first->first < range.end;
}

}  // namespace millpond::pool
