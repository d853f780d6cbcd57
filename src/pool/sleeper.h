#pragma once

#include <map>
#include <vector>

#include "backend/host_backup.h"
#include "pool/state.h"

namespace millpond::pool {

/// Takes the memory from behind all of a pool's pages, and puts it back. The pool's books are on
/// the host, so they need not know. The pool's mutex guards it, and calls may throw std::bad_alloc.
class Sleeper {
 public:
  Sleeper(State& state, HostBackup* stash)
      : state_(state), stash_(stash), queue_(stash != nullptr ? stash->make_queue() : nullptr) {}

  /// What `restore` would add to the reserved bytes.
  [[nodiscard]] size_t missing_bytes();

  /// Copies every page to the host. The device is idle, and the pool cannot grow. Lets go of the
  /// lock while it gets host memory.
  Error save(PoolLock& lock);
  /// A second call takes up where a failed one stopped.
  Error vacate();
  /// With the contents, if they were saved. A failure leaves them saved, and the pages vacant.
  Error restore();

  /// Gives back the host memory, unless it holds contents. Lets go of the lock meanwhile.
  void release_host_memory(PoolLock& lock, bool even_if_dear);
  void forget_contents_if_all_are_freed();

 private:
  struct Entry {
    Mapper* mapper;
    Address address;
    Page* page;
  };

  std::vector<Entry> pages_in_use();
  Error restore(const std::vector<Entry>& entries);

  State& state_;
  HostBackup* stash_;
  std::unique_ptr<CopyQueue> queue_;
  Range host_;
  /// The host copy of the page at each address.
  std::map<Address, Address> saved_at_;
};

}  // namespace millpond::pool
