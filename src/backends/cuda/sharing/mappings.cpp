#include "backends/cuda/sharing/mappings.h"

namespace millpond::cuda::sharing {
namespace {

// They cost only addresses and the driver's tables, as the memory is the exporter's.
constexpr size_t kMostMappings = 4096;
constexpr size_t kMostMappedBytes = size_t{1} << 40;
/// CUDA would have mapped a larger one by itself, whatever its neighbours.
constexpr size_t kLargestSmallBlock = kMiB;

}  // namespace

Mapping::~Mapping() {
  for (const Range page : pages) {
    (void)device().virtual_pages.unmap(page);
  }
  if (!addresses.empty()) {
    (void)device().virtual_pages.unreserve(addresses);
  }
}

Result<Address> Mappings::add_user(Entries::iterator entry, const Handle& handle) {
  const Range addresses = entry->second.mapping->addresses;
  if (handle.offset >= addresses.size() || handle.size > addresses.size() - handle.offset) {
    return fail(Error::InvalidArgument, "the handle is damaged");
  }
  const Address start = addresses.start + handle.offset;
  OpenBlock& block = blocks_.try_emplace(start, OpenBlock{.entry = entry}).first->second;
  block.size = std::max<size_t>(block.size, handle.size);
  ++block.users;
  ++entry->second.users;
  entry->second.last_use = ++clock_;
  return start;
}

Result<Address> Mappings::use(const Mapping::Key& key, const Handle& handle) {
  const Locked locked(mutex_);
  const auto entry = entries_.find(key);
  return entry != entries_.end() && entry->second.is_whole ? add_user(entry, handle) : Address{0};
}

Mapping& Mappings::begin(const Mapping::Key& key) {
  Dropped dropped;
  const Locked locked(mutex_);
  drop_orphans(dropped);
  drop_oldest_if_many(dropped);
  return *entries_.emplace(key, Entry{std::make_shared<Mapping>(key)}).first->second.mapping;
}

Result<Address> Mappings::publish(Mapping& mapping, const Handle& handle) {
  const Locked locked(mutex_);
  const auto entry = entries_.find(mapping.key);
  entry->second.is_whole = true;
  return add_user(entry, handle);
}

void Mappings::abandon(Mapping& mapping) {
  Entries::node_type dropped;
  const Locked locked(mutex_);
  dropped = entries_.extract(mapping.key);
}

// Only once, as other threads may never stop using the mapping. Each waits for its own uses.
void Mappings::wait_for_kernels(Entry& entry) {
  CudaDevice& device = entry.mapping->device();
  const uint64_t use = entry.last_use;
  bool has_waited = false;
  ++entry.waiters;
  {
    const Unlocked unlocked(mutex_);
    has_waited = wait_for_device(device) == Error::Ok;
  }
  --entry.waiters;
  entry.last_finished_use = std::max(entry.last_finished_use, has_waited ? use : 0);
}

Mappings::Entries::iterator Mappings::drop_if_idle(Entries::iterator entry, Dropped& dropped) {
  Entry& own = entry->second;
  if (own.is_unused() && !own.is_idle()) {
    wait_for_kernels(own);
  }
  if (!own.is_idle()) {
    return std::next(entry);
  }
  dropped.push_back(own.mapping);
  return entries_.erase(entry);
}

// A capture kept them when their exporter ended, and no recall will come.
void Mappings::drop_orphans(Dropped& dropped) {
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    entry = entry->second.has_lost_its_exporter ? drop_if_idle(entry, dropped) : std::next(entry);
  }
}

void Mappings::drop_oldest_if_many(Dropped& dropped) {
  for (;;) {
    size_t count = 0;
    size_t bytes = 0;
    auto oldest = entries_.end();
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (const Entry& own = entry->second; own.is_idle()) {
        oldest = count++ == 0 || own.last_use < oldest->second.last_use ? entry : oldest;
        bytes += own.mapping->addresses.size();
      }
    }
    if (count < kMostMappings && bytes < kMostMappedBytes) {
      return;
    }
    drop_if_idle(oldest, dropped);
  }
}

bool Mappings::close(Address start) {
  Dropped dropped;
  dropped.reserve(1);
  const Locked locked(mutex_);
  const auto block = blocks_.find(start);
  if (block == blocks_.end()) {
    return false;
  }
  const Entries::iterator entry = block->second.entry;
  const bool ends_large_block = block->second.users == 1 && block->second.size > kLargestSmallBlock;
  if (--block->second.users == 0) {
    blocks_.erase(block);
  }
  Entry& own = entry->second;
  own.last_use = ++clock_;
  // As with CUDA's own close, after which the exporter may reuse the memory.
  if (--own.users == 0 || ends_large_block) {
    wait_for_kernels(own);
  }
  if (own.has_lost_its_exporter && own.is_idle()) {
    drop_if_idle(entry, dropped);
  }
  return true;
}

void Mappings::close_all(const CudaDevice& device) {
  Dropped dropped;
  const Locked locked(mutex_);
  std::erase_if(blocks_, [&](const auto& block) {
    Entry& own = block.second.entry->second;
    const bool is_of_device = &own.mapping->device() == &device;
    own.users -= is_of_device ? block.second.users : 0;
    return is_of_device;
  });
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    entry = &entry->second.mapping->device() == &device ? drop_if_idle(entry, dropped)
                                                        : std::next(entry);
  }
}

Range Mappings::block_holding(Address address) noexcept {
  const Locked locked(mutex_);
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) {
    return {};
  }
  const auto& [start, block] = *std::prev(after);
  return address < start + block.size ? Range{start, start + block.size} : Range{};
}

bool Mappings::give_back(const SocketName& exporter, const Secret& secret) {
  Dropped dropped;
  const Locked locked(mutex_);
  const Mapping::Key first{exporter, secret, nullptr};
  const auto is_of_run = [&](Entries::iterator entry) MILLPOND_REQUIRES(mutex_) {
    return entry != entries_.end() && std::get<0>(entry->first) == exporter &&
           std::get<1>(entry->first) == secret;
  };
  for (auto entry = entries_.lower_bound(first); is_of_run(entry);) {
    entry = drop_if_idle(entry, dropped);
  }
  return !is_of_run(entries_.lower_bound(first));
}

void Mappings::note_end(const SocketName& exporter) {
  Dropped dropped;
  const Locked locked(mutex_);
  for (auto entry = entries_.lower_bound({exporter, Secret{}, nullptr});
       entry != entries_.end() && std::get<0>(entry->first) == exporter;) {
    entry->second.has_lost_its_exporter = true;
    entry = drop_if_idle(entry, dropped);
  }
}

Error Mappings::grant_access_again(CudaDevice& device) {
  Dropped kept;
  {
    const Locked locked(mutex_);
    for (const auto& [key, entry] : entries_) {
      if (entry.is_whole && &entry.mapping->device() == &device) {
        kept.push_back(entry.mapping);
      }
    }
  }
  for (const std::shared_ptr<Mapping>& mapping : kept) {
    MILLPOND_TRY(device.virtual_pages.grant_access(mapping->addresses, true));
  }
  return Error::Ok;
}

}  // namespace millpond::cuda::sharing
