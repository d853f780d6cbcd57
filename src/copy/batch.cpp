#include "copy/batch.h"

#include <algorithm>
#include <cstring>

#include "copy/store_choice.h"

namespace millpond::copy {
namespace {

/// Fewer than this are not worth preparing and queuing a scatter.
constexpr size_t kFewestPacked = 4;
constexpr size_t kLargestFragment = 16 * kKiB;

}  // namespace

void PackedBatch::add(const Copy& copy) {
  const Address device = to_address(to_device_ ? copy.dst : copy.src);
  const size_t start = size_ + (device - size_) % backend::Scatter::kWordSize;
  size_ = start + copy.nbytes;
  items_.push_back({{start, size_}, device, to_address(to_device_ ? copy.src : copy.dst)});
}

Result<bool> PackedBatch::run(StagingArea& area, Channel channel) {
  if (items_.size() < kFewestPacked || !channel.transfers.can_scatter()) {
    return false;
  }
  // Packing reads the sources at once, and earlier work may still be writing them.
  MILLPOND_TRY(to_device_ ? channel.transfers.synchronize(channel.stream) : Error::Ok);
  return (to_device_ ? upload : download)(*this, area, channel);
}

void PackedBatch::move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept {
  const auto move = [&](size_t at, size_t part, uint8_t* packed) {
    move_items(offset + at, part, packed);
  };
  to_device_ ? fill_past_cache(staged, size, move) : move(0, size, staged);
}

void PackedBatch::move_items(size_t offset, size_t size, uint8_t* staged) const {
  for (const Item& item : items_in({offset, offset + size})) {
    const Range part = item.place.overlap({offset, offset + size});
    void* host = to_pointer(item.host + (part.start - item.place.start));
    uint8_t* packed = staged + (part.start - offset);
    std::memcpy(to_device_ ? packed : host, to_device_ ? host : packed, part.size());
  }
}

Error PackedBatch::move_on_device(size_t offset, size_t size, uint8_t* staged, Channel channel) {
  scatter_.staging = to_address(staged);
  scatter_.to_device = to_device_ ? 1 : 0;
  for (const Item& item : items_in({offset, offset + size})) {
    const Range part = item.place.overlap({offset, offset + size});
    for (size_t at = part.start; at < part.end; at += kLargestFragment) {
      if (scatter_.count == scatter_.fragments.size()) {
        MILLPOND_TRY(queue_fragments(channel));
      }
      scatter_.fragments[scatter_.count++] = {
          item.device + (at - item.place.start), static_cast<uint32_t>(at - offset),
          static_cast<uint32_t>(std::min(kLargestFragment, part.end - at))};
    }
  }
  return scatter_.count != 0 ? queue_fragments(channel) : Error::Ok;
}

Span<const PackedBatch::Item> PackedBatch::items_in(Range range) const {
  const auto first = std::partition_point(items_.begin(), items_.end(), [&](const Item& item) {
    return item.place.end <= range.start;
  });
  const auto last = std::partition_point(
      first, items_.end(), [&](const Item& item) { return item.place.start < range.end; });
  return {items_.data() + (first - items_.begin()), static_cast<size_t>(last - first)};
}

Error PackedBatch::queue_fragments(Channel channel) {
  const Error error = channel.transfers.queue_scatter(scatter_, channel.stream);
  scatter_.count = 0;
  return error;
}

}  // namespace millpond::copy
