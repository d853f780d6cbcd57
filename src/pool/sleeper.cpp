#include "pool/sleeper.h"

#include <utility>

#include "core/failure.h"

namespace millpond::pool {
namespace {

// Whatever happened, no copy may be left running on memory that is about to go.
Error finish_copies(CopyQueue& stash, Error queued) {
  if (stash.wait() != Error::Ok) {
    MILLPOND_TRY(stash.wait());
  }
  return queued;
}

}  // namespace

std::vector<Sleeper::Entry> Sleeper::pages_in_use() {
  std::vector<Entry> entries;
  const auto list = [&](Mapper& mapper, PageMap& pages) {
    for (auto& [address, page] : pages) {
      if (page.in_use) {
        entries.push_back({&mapper, address, &page});
      }
    }
  };
  list(state_.backing.mapper, state_.backing.pages());
  for (auto& [start, region] : state_.regions.all()) {
    if (region.closed_at == 0) {
      list(state_.regions.mapper, region.pages);
    }
  }
  return entries;
}

size_t Sleeper::missing_bytes() {
  size_t bytes = 0;
  for (const Entry& entry : pages_in_use()) {
    bytes += entry.page->created ? 0 : entry.page->size;
  }
  return bytes;
}

void Sleeper::release_host_memory(PoolLock& lock, bool even_if_dear) {
  if (!host_.empty() && saved_at_.empty() && (even_if_dear || !stash_->is_slow_to_allocate())) {
    const Range host = std::exchange(host_, {});
    lock.unlock();
    stash_->deallocate(host);
    lock.lock();
  }
}

void Sleeper::forget_contents_if_all_are_freed() {
  if (pages_in_use().empty()) {
    saved_at_.clear();
  }
}

Error Sleeper::save(PoolLock& lock) {
  if (const size_t size = state_.reserved.bytes(); size > host_.size()) {
    release_host_memory(lock, true);
    lock.unlock();
    const Result<Address> start = stash_->allocate(size);
    lock.lock();
    MILLPOND_TRY(start.error());
    host_ = {*start, *start + size};
  }
  const std::vector<Entry> entries = pages_in_use();
  std::map<Address, Address> saved_at;
  Address next = host_.start;
  for (const Entry& entry : entries) {
    saved_at[entry.address] = std::exchange(next, next + entry.page->size);
  }
  Error error = Error::Ok;
  for (auto entry = entries.begin(); entry != entries.end() && error == Error::Ok; ++entry) {
    error = queue_->add(saved_at.at(entry->address), entry->address, entry->page->size);
  }
  MILLPOND_TRY(finish_copies(*queue_, error));
  saved_at_ = std::move(saved_at);
  return Error::Ok;
}

Error Sleeper::vacate() {
  for (const Entry& entry : pages_in_use()) {
    MILLPOND_TRY(entry.mapper->detach(entry.address, *entry.page));
  }
  return Error::Ok;
}

// Each page's copy runs while the next is being mapped.
Error Sleeper::restore(const std::vector<Entry>& entries) {
  for (const auto& [mapper, address, page] : entries) {
    MILLPOND_TRY(mapper->attach(address, *page));
    MILLPOND_TRY(mapper->grant_access({address, address + page->size}));
    if (const auto saved = saved_at_.find(address); saved != saved_at_.end()) {
      MILLPOND_TRY(queue_->add(address, saved->second, page->size));
    }
  }
  return Error::Ok;
}

Error Sleeper::restore() {
  const std::vector<Entry> entries = pages_in_use();
  const Error queued = restore(entries);
  MILLPOND_TRY(saved_at_.empty() ? Error::Ok : finish_copies(*queue_, Error::Ok));
  if (queued != Error::Ok) {
    for (const Entry& entry : entries) {
      (void)entry.mapper->detach(entry.address, *entry.page);
    }
    return queued;
  }
  saved_at_.clear();
  return Error::Ok;
}

}  // namespace millpond::pool
