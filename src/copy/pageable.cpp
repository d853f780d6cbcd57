#include "copy/pageable.h"

#include "copy/bulk_copy.h"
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

class FileUpload final : public StagedCopy {
 public:
  FileUpload(void* dst, FileRange& file, size_t size)
      : dst_(dst), file_(file), size_(size), stores_(size) {}
  [[nodiscard]] size_t size() const override { return size_; }
  void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept override {
    const auto read = [&](size_t at, size_t part, uint8_t* into) {
      file_.read(offset + at, part, into);
    };
    stores_.past_cache(offset) ? fill_past_cache(staged, size, read) : read(0, size, staged);
  }
  Error host_status() override { return file_.status(); }
  Error move_on_device(size_t offset, size_t size, uint8_t* staged, Channel channel) override {
    return channel.transfers.queue_copy(static_cast<uint8_t*>(dst_) + offset, staged, size,
                                        channel.stream);
  }

 private:
  void* dst_;
  FileRange& file_;
  size_t size_;
  StoreChoice stores_;
};

}  // namespace

Result<bool> upload_pageable(StagingArea& area, Channel channel, Copy copy) {
  Upload staged(copy);
  return upload(staged, area, channel);
}

Result<bool> download_pageable(StagingArea& area, Channel channel, Copy copy) {
  Download staged(copy);
  return download(staged, area, channel);
}

Result<bool> upload_file(StagingArea& area, Channel channel, void* dst, FileRange& file,
                         size_t size) {
  FileUpload staged(dst, file, size);
  return upload(staged, area, channel);
}

}  // namespace millpond::copy
