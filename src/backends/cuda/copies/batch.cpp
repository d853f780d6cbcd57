#include "backends/cuda/copies/batch.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cuda/copies/copies.h"
#include "backends/cuda/copies/pipeline.h"
#include "backends/cuda/copies/scatter_kernel.h"
#include "copy/store_choice.h"
#include "core/copy_checks.h"

namespace millpond::cuda {
namespace {

/// From this size a copy is worth its own transfers.
constexpr size_t kSmallestUnpacked = 512 * kKiB;
/// Fewer than this are not worth compiling and launching the kernel.
constexpr size_t kFewestPacked = 4;
constexpr size_t kLargestFragment = 16 * kKiB;
constexpr size_t kWordSize = 16;

/// Small copies laid end to end, each with the same remainder by a word as its device address.
class Pack final : public Cargo {
 public:
  Pack(bool to_device, size_t most) : to_device_(to_device) { items_.reserve(most); }

  void add(const Copy& copy) {
    const Address device = to_address(to_device_ ? copy.dst : copy.src);
    const size_t start = size_ + (device - size_) % kWordSize;
    size_ = start + copy.nbytes;
    items_.push_back({{start, size_}, device, to_address(to_device_ ? copy.src : copy.dst)});
  }
  [[nodiscard]] size_t count() const { return items_.size(); }
  void set_kernel(CUfunction kernel) { kernel_ = kernel; }

  [[nodiscard]] size_t size() const override { return size_; }

  void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept override {
    const auto move = [&](size_t at, size_t part, uint8_t* packed) {
      move_items(offset + at, part, packed);
    };
    to_device_ ? copy::fill_past_cache(staged, size, move) : move(0, size, staged);
  }

  void move_items(size_t offset, size_t size, uint8_t* staged) const {
    for (const Item& item : items_in({offset, offset + size})) {
      const Range part = item.place.overlap({offset, offset + size});
      void* host = to_pointer(item.host + (part.start - item.place.start));
      uint8_t* packed = staged + (part.start - offset);
      std::memcpy(to_device_ ? packed : host, to_device_ ? host : packed, part.size());
    }
  }

  Error move_on_device(size_t offset, size_t size, uint8_t* staged, CUstream stream) override {
    arguments_.staging = to_address(staged);
    arguments_.to_device = to_device_ ? 1 : 0;
    for (const Item& item : items_in({offset, offset + size})) {
      const Range part = item.place.overlap({offset, offset + size});
      for (size_t at = part.start; at < part.end; at += kLargestFragment) {
        if (arguments_.count == arguments_.fragments.size()) {
          MILLPOND_TRY(launch(stream));
        }
        arguments_.fragments[arguments_.count++] = {
            item.device + (at - item.place.start), static_cast<uint32_t>(at - offset),
            static_cast<uint32_t>(std::min(kLargestFragment, part.end - at))};
      }
    }
    return arguments_.count != 0 ? launch(stream) : Error::Ok;
  }

 private:
  struct Item {
    Range place;
    Address device;
    Address host;
  };

  [[nodiscard]] Span<const Item> items_in(Range range) const {
    const auto first = std::partition_point(items_.begin(), items_.end(), [&](const Item& item) {
      return item.place.end <= range.start;
    });
    const auto last = std::partition_point(
        first, items_.end(), [&](const Item& item) { return item.place.start < range.end; });
    return {items_.data() + (first - items_.begin()), static_cast<size_t>(last - first)};
  }

  Error launch(CUstream stream) {
    const Error error = launch_scatter_kernel(kernel_, arguments_, stream);
    arguments_.count = 0;
    return error;
  }

  bool to_device_;
  size_t size_ = 0;
  std::vector<Item> items_;
  CUfunction kernel_ = nullptr;
  ScatterArguments arguments_{};
};

// Null if this device cannot run it.
CUfunction kernel_of(CudaDevice& device) {
  std::call_once(device.scatter_once, [&] {
    int shares_addresses = 0;
    driver().device_get_attribute(&shares_addresses,
                                  CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
                                  device.ordinal);
    device.scatter_kernel =
        shares_addresses != 0 ? *in_context(device.context, load_scatter_kernel) : nullptr;
  });
  return device.scatter_kernel;
}

// Packs what the kernel can safely move, and takes those out of `copies` if it has moved them.
Error move_packed(CudaDevice& device, RangeChecker& checker, std::vector<CheckedCopy>& copies,
                  bool to_device) {
  const auto is_packed = [&](const CheckedCopy& copy) {
    const Memory host = to_device ? copy.from : copy.to;
    return copy.nbytes < kSmallestUnpacked &&
           (to_device ? copy.to : copy.from) == Memory::kOwnDevice && host != Memory::kOwnDevice &&
           host != Memory::kOtherDevice;
  };
  Pack pack(to_device, copies.size());
  for (CheckedCopy& copy : copies) {
    Memory& memory = to_device ? copy.to : copy.from;
    const Result<Memory> found =
        checker.resolve(to_device ? copy.dst : copy.src, copy.nbytes, memory);
    MILLPOND_TRY(found.error());
    memory = *found;
    if (is_packed(copy)) {
      pack.add(copy);
    }
  }
  CUfunction kernel = pack.count() >= kFewestPacked ? kernel_of(device) : nullptr;
  if (kernel == nullptr) {
    return Error::Ok;
  }
  // Packing reads the sources at once, and earlier work may still be writing them.
  MILLPOND_TRY(to_device ? synchronize(CU_STREAM_LEGACY) : Error::Ok);
  Result<Staging::Lease> ring =
      Staging::lease(device.context, CU_STREAM_LEGACY, to_device ? pack.size() : 0);
  if (!ring.ok() || *ring == nullptr) {
    return ring.error();
  }
  pack.set_kernel(kernel);
  MILLPOND_TRY((to_device ? upload : download)(pack, **ring, CU_STREAM_LEGACY));
  std::erase_if(copies, is_packed);
  return Error::Ok;
}

}  // namespace

Error copy_batch(Span<const Copy> copies, bool to_device, DeviceIndex index) noexcept {
  const Result<CudaDevice*> device = device_for_copy(index);
  MILLPOND_TRY(device.error());
  return catch_host_exhaustion([&] {
    RangeChecker checker(**device);
    std::vector<CheckedCopy> checked;
    checked.reserve(copies.size());
    for (size_t item = 0; item < copies.size(); ++item) {
      const Result<CheckedCopy> copy = check_ranges(checker, copies[item]);
      if (!copy.ok()) {
        return fail_in_batch(copy.error(), item);
      }
      if (copy->nbytes != 0) {
        checked.push_back(*copy);
      }
    }
    if (checked.empty()) {
      return Error::Ok;
    }
    return on_legacy_stream(**device, [&] {
      MILLPOND_TRY(move_packed(**device, checker, checked, to_device));
      for (const CheckedCopy& copy : checked) {
        MILLPOND_TRY(queue_blocking(**device, checker, copy));
      }
      return Error::Ok;
    });
  });
}

}  // namespace millpond::cuda
