#pragma once

#include <millpond/device.h>
#include <millpond/result.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/failure.h"
#include "core/range.h"

namespace millpond::backend {

using PageHandle = uint64_t;

/// The seam through which a pool gets memory. Running out is Error::MemoryAllocationFailed, and a
/// call that fails changes nothing. Thread-safe, but `fill` and `read` are called one at a time.
class Pages {
 public:
  virtual ~Pages() = default;

  [[nodiscard]] virtual size_t total_bytes() const = 0;
  virtual size_t free_bytes() = 0;
  /// No growth past this can succeed.
  virtual size_t headroom() { return free_bytes(); }

  /// A plain allocation, at any alignment.
  virtual Result<Address> allocate_segment(size_t size) = 0;
  virtual Error free_segment(Range segment) = 0;

  // For debug mode. Both block, and disturb no stream.
  virtual Error fill(Range range, uint8_t value) = 0;
  virtual Error read(Range range, uint8_t* destination) = 0;
};

/// Pages that can be mapped anywhere, and at several addresses at once. All in whole granules.
class VirtualPages {
 public:
  virtual ~VirtualPages() = default;

  virtual Result<Address> reserve(size_t size) = 0;
  /// Addresses that count against the process's limit only where they are mapped, if it has a limit
  /// and the source has such addresses.
  virtual std::optional<Address> reserve_sparse(size_t /*size*/) { return std::nullopt; }
  virtual Error unreserve(Range range) = 0;
  virtual Result<PageHandle> create(size_t size) = 0;
  virtual Error release(PageHandle page) = 0;
  virtual Error map(Range range, PageHandle page) = 0;
  /// Makes a run of mappings usable, by the device and its peers.
  virtual Error grant_access(Range range, bool writable) = 0;
  virtual Error unmap(Range range) = 0;

  /// Maps the memory behind a descriptor, which stays the caller's; or, if that is -1, new memory
  /// whose descriptor it becomes. The memory lasts while it has a mapping or a descriptor.
  virtual Error map_shared(Range range, int& descriptor) = 0;

  // Pages in host memory, which the device reaches over the link.
  virtual Error require_host_pages() {
    return fail(Error::NotSupported, "only a GPU can keep its pages in host memory");
  }
  virtual Result<PageHandle> create_on_host(size_t /*size*/) { return require_host_pages(); }
  /// No growth there past this can succeed.
  virtual size_t host_headroom() { return 0; }

  /// Changes whom later grants cover.
  virtual Error set_peer(DeviceIndex /*peer*/, bool /*has_access*/) { return Error::NotSupported; }
  [[nodiscard]] virtual bool has_peer(DeviceIndex /*peer*/) const { return false; }
  /// Makes later pages fit for a network card to reach. No other call is under way.
  virtual Error enable_rdma() { return Error::Ok; }

  /// If not, each of a page's addresses has bytes of its own.
  [[nodiscard]] virtual bool aliases_share_bytes() const { return true; }
  /// The bytes will next be used through another address. A source whose aliases do not share them
  /// gives these back, so that the two addresses together cost the memory of one.
  virtual void discard(Range /*range*/) {}
};

}  // namespace millpond::backend
