#pragma once

#include <bitset>

#include "cuda/driver.h"
#include "pool/pages.h"

namespace millpond::cuda {

/// Pages from CUDA's virtual memory calls.
class DeviceVirtualPages final : public pool::VirtualPages {
 public:
  DeviceVirtualPages(CUcontext context, CUdevice device);

  /// Whether the device has virtual memory, in units that divide a granule.
  [[nodiscard]] bool is_supported() const;

  Result<pool::Address> reserve(size_t size) override;
  Error unreserve(pool::Range range) override;
  Result<pool::PageHandle> create(size_t size) override;
  Error release(pool::PageHandle page) override;
  Error map(pool::Range range, pool::PageHandle page) override;
  Error grant_access(pool::Range range, bool writable) override;
  Error unmap(pool::Range range) override;
  Error map_shared(pool::Range range, int& descriptor) override;
  Error set_peer(DeviceIndex peer, bool has_access) override;
  [[nodiscard]] bool has_peer(DeviceIndex peer) const override;
  Error enable_rdma() override;

 private:
  Error require(CUdevice_attribute attribute, const char* feature) const;
  Result<pool::PageHandle> create(size_t size, const CUmemAllocationProp& properties);
  Result<pool::PageHandle> create_shared(size_t size);
  Result<pool::PageHandle> import(int descriptor);

  CUcontext context_;
  /// The devices that a grant covers, this one among them.
  std::bitset<kMaxDevices> users_;
  CUmemAllocationProp properties_{};
};

}  // namespace millpond::cuda
