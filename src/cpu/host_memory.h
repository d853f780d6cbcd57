#pragma once

#include "pool/pages.h"

namespace millpond::cpu {

/// Plain segments from mmap.
class HostPages : public pool::Pages {
 public:
  [[nodiscard]] size_t total_bytes() const override;
  size_t free_bytes() override;
  /// Untouched pages cost nothing, so only what could never be resident is refused.
  size_t headroom() override;
  Result<pool::Address> allocate_segment(size_t size) override;
  Error free_segment(pool::Range segment) override;
  Error fill(pool::Range range, uint8_t value) override;
  Error read(pool::Range range, uint8_t* destination) override;
};

/// Private anonymous memory standing in for virtual memory. Real aliases would need shared
/// mappings, which a forked child would write through; so a second address gets fresh pages, and
/// `discard` gives back those of the address that is not in use.
class HostVirtualPages final : public pool::VirtualPages {
 public:
  Result<pool::Address> reserve(size_t size) override;
  Error unreserve(pool::Range range) override;
  Result<pool::PageHandle> create(size_t /*size*/) override { return pool::PageHandle{0}; }
  Error release(pool::PageHandle /*page*/) override { return Error::Ok; }
  Error map(pool::Range /*range*/, pool::PageHandle /*page*/) override { return Error::Ok; }
  Error grant_access(pool::Range range, bool writable) override;
  Error map_shared(pool::Range range, int& descriptor) override;
  Error unmap(pool::Range range) override;
  void discard(pool::Range range) override;
};

}  // namespace millpond::cpu
