#pragma once

#include <millpond/device_allocator.h>

#include <vector>

#include "copy/pipeline.h"
#include "copy/staging_area.h"

namespace millpond::copy {

/// Small copies in one direction, which pass through a ring end to end and are scattered by the
/// device, since each transfer costs microseconds whatever its size.
class PackedBatch final : private StagedCopy {
 public:
  /// From this size a copy is worth its own transfers.
  static constexpr size_t kSmallestUnpacked = 512 * kKiB;

  /// Takes up to `most` copies. Throws std::bad_alloc.
  PackedBatch(bool to_device, size_t most) : to_device_(to_device) { items_.reserve(most); }

  /// One end is on the host, and the other is wholly within an allocation of the device.
  void add(const Copy& copy);

  /// Moves them all, after the earlier work on the stream, for which it blocks. The host's memory
  /// is done with on return. False, with nothing queued, if they are too few, the device cannot
  /// scatter, or there is no ring.
  Result<bool> run(StagingArea& area, Channel channel);

 private:
  struct Item {
    /// Among the packed bytes.
    Range place;
    Address device;
    Address host;
  };

  [[nodiscard]] size_t size() const override { return size_; }
  void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept override;
  Error move_on_device(size_t offset, size_t size, uint8_t* staged, Channel channel) override;

  [[nodiscard]] Span<const Item> items_in(Range range) const;
  void move_items(size_t offset, size_t size, uint8_t* staged) const;
  Error queue_fragments(Channel channel);

  bool to_device_;
  size_t size_ = 0;
  std::vector<Item> items_;
  backend::Scatter scatter_{};
};

}  // namespace millpond::copy
