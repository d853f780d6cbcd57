// Who besides the device may reach the pool's pages: its peers, and network cards.

#include "pool/device/device_pool.h"

namespace millpond::pool {

Error DevicePool::require_virtual_memory(const char* feature) const {
  return uses_virtual_memory()
             ? Error::Ok
             : fail(Error::NotSupported, "without virtual memory the pool does not support %s: %s",
                    feature, fallback_reason_);
}

Error DevicePool::grant_access_again() {
  const auto grant = [](Mapper& mapper, const PageMap& pages, bool writable) {
    for (const auto& [start, page] : pages) {
      if (page.mapped) {
        MILLPOND_TRY(mapper.grant_access({start, start + page.size}, writable));
      }
    }
    return Error::Ok;
  };
  MILLPOND_TRY(grant(state_.backing.mapper, state_.backing.pages(), true));
  for (const auto& [start, region] : state_.regions.all()) {
    MILLPOND_TRY(grant(state_.regions.mapper, region.pages, region.writable));
  }
  return state_.views.grant_access_again();
}

Error DevicePool::enable_peer_access(DeviceIndex peer) noexcept {
  return locked([&](PoolLock&) {
    MILLPOND_TRY(require_virtual_memory("peer access"));
    VirtualPages& pages = *state_.backing.virtual_pages();
    if (pages.has_peer(peer)) {
      return Error::Ok;
    }
    MILLPOND_TRY(pages.set_peer(peer, true));
    for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
      if (const Error error = pool->grant_access_again(); error != Error::Ok) {
        (void)pages.set_peer(peer, false);
        return error;
      }
    }
    return Error::Ok;
  });
}

Error DevicePool::enable_rdma() noexcept {
  return locked([&](PoolLock& lock) {
    MILLPOND_TRY(require_virtual_memory("RDMA"));
    if (!state_.commons.pages_stay && device_live_bytes() == 0) {
      MILLPOND_TRY(trim_all(lock));
    }
    if (state_.commons.pages_stay) {
      return Error::Ok;
    }
    for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
      if (pool->state_.reserved.bytes() != 0 || pool->state_.phase != Phase::kAwake) {
        return fail(Error::InvalidState,
                    "RDMA must be enabled while the pool is empty, as its pages are made for it");
      }
    }
    MILLPOND_TRY(state_.backing.virtual_pages()->enable_rdma());
    state_.commons.pages_stay = true;
    return Error::Ok;
  });
}

}  // namespace millpond::pool
