#pragma once

#include "backend/pages.h"
#include "backends/sparse_addresses.h"

namespace millpond::backends {

/// Plain segments from mmap.
class HostPages : public backend::Pages {
 public:
  [[nodiscard]] size_t total_bytes() const override;
  size_t free_bytes() override;
  /// Untouched pages cost nothing, so only what could never be resident is refused.
  size_t headroom() override;
  Result<Address> allocate_segment(size_t size) override;
  Error free_segment(Range segment) override;
  Error fill(Range range, uint8_t value) override;
  Error read(Range range, uint8_t* destination) override;
};

/// Private anonymous memory standing in for virtual memory. Real aliases would need shared
/// mappings, which a forked child would write through; so a second address gets fresh pages, and
/// `discard` gives back those of the address that is not in use.
class HostVirtualPages final : public backend::VirtualPages {
 public:
  Result<Address> reserve(size_t size) override;
  std::optional<Address> reserve_sparse(size_t size) override;
  Error unreserve(Range range) override;
  Result<backend::PageHandle> create(size_t /*size*/) override { return backend::PageHandle{0}; }
  Error release(backend::PageHandle /*page*/) override { return Error::Ok; }
  Error map(Range range, backend::PageHandle page) override;
  Error grant_access(Range range, bool writable) override;
  Error map_shared(Range range, int& descriptor) override;
  Error unmap(Range range) override;
  [[nodiscard]] bool aliases_share_bytes() const override { return false; }
  void discard(Range range) override;

 private:
  [[nodiscard]] bool stays_unmapped(Range range) const;

  SparseAddresses sparse_;
};

}  // namespace millpond::backends
