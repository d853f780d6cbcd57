#include "copy/pageable.h"

#include "copy/bulk_copy.h"
#include "copy/fresh_memory.h"
#include "copy/pipeline.h"
#include "copy/store_choice.h"

namespace millpond::copy {
namespace {

class Upload final : public StagedCopy {
 public:
  explicit Upload(Copy copy) : copy_(copy), stores_(copy.nbytes) {}
  [[nodiscard]] size_t size() const override { return copy_.nbytes; }
  void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept override {
    const auto copy = stores_.past_cache(offset) ? bulk_copy_past_cache : bulk_copy;
    copy(staged, static_cast<const uint8_t*>(copy_.src) + offset, size);
  }
  Error move_on_device(size_t offset, size_t size, uint8_t* staged, Channel channel) override {
    return channel.transfers.queue_copy(static_cast<uint8_t*>(copy_.dst) + offset, staged, size,
                                        channel.stream);
  }

 private:
  Copy copy_;
  StoreChoice stores_;
};

class Download final : public StagedCopy {
 public:
  explicit Download(Copy copy) : copy_(copy) {}
  [[nodiscard]] size_t size() const override { return copy_.nbytes; }
  void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept override {
    bulk_copy_past_cache(static_cast<uint8_t*>(copy_.dst) + offset, staged, size);
  }
  Error move_on_device(size_t offset, size_t size, uint8_t* staged, Channel channel) override {
    return channel.transfers.queue_copy(staged, static_cast<const uint8_t*>(copy_.src) + offset,
                                        size, channel.stream);
  }

 private:
  Copy copy_;
};

}  // namespace

Result<bool> upload_pageable(StagingArea& area, Channel channel, Copy copy) {
  Upload staged(copy);
  return upload(staged, area, channel);
}

Result<bool> download_pageable(StagingArea& area, Channel channel, Copy copy) {
  fault_in_if_fresh({to_address(copy.dst), to_address(copy.dst) + copy.nbytes});
  Download staged(copy);
  return download(staged, area, channel);
}

}  // namespace millpond::copy
