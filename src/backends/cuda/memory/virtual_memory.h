#pragma once

#include <array>
#include <atomic>

#include "backend/pages.h"
#include "backends/cuda/driver.h"
#include "core/descriptor.h"

namespace millpond::cuda {

/// Pages from CUDA's virtual memory calls.
class DeviceVirtualPages final : public backend::VirtualPages {
 public:
  DeviceVirtualPages(CUcontext context, CUdevice device);

  /// Whether the device has virtual memory, in units that divide a granule.
  [[nodiscard]] bool is_supported() const;

  /// Makes later pages ones that a network card can register, if the device allows that.
  void allow_registration();

  Result<Address> reserve(size_t size) override;
  Error unreserve(Range range) override;
  Result<backend::PageHandle> create(size_t size) override;
  Error release(backend::PageHandle page) override;
  Error map(Range range, backend::PageHandle page) override;
  Error grant_access(Range range, bool writable) override;
  Error unmap(Range range) override;
  Error map_shared(Range range, int& descriptor) override;
  Error require_host_pages() override;
  Result<backend::PageHandle> create_on_host(size_t size) override;
  size_t host_headroom() override;
  Error set_peer(DeviceIndex peer, bool has_access) override;
  [[nodiscard]] bool has_peer(DeviceIndex peer) const override;
  Error enable_rdma() override;

  /// Fails if its pages cannot pass to other processes.
  Error require_descriptors() const;
  Result<Descriptor> export_page(backend::PageHandle page);

 private:
  Error require(CUdevice_attribute attribute, const char* feature) const;
  Result<backend::PageHandle> import(int descriptor);

  CUcontext context_;
  /// The devices that a grant covers, this one among them.
  std::array<std::atomic<bool>, kMaxDevices> users_{};
  CUmemAllocationProp properties_{};
  std::atomic<bool> has_made_host_pages_{false};
};

}  // namespace millpond::cuda
