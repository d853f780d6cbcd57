#include "backends/cuda/copies/copies.h"

#include "backends/cuda/copies/pipeline.h"
#include "copy/bulk_copy.h"
#include "copy/file_range.h"
#include "copy/store_choice.h"
#include "core/copy_checks.h"

namespace millpond::cuda {
namespace {

/// Below these, the driver's own staging of a blocking copy is as fast as ours.
constexpr size_t kSmallestStagedUpload = 256 * kKiB;
constexpr size_t kSmallestStagedDownload = 2 * kMiB;

Error queue_direct(void* dst, const void* src, size_t size, CUstream stream) {
  return check(driver().memcpy_async(to_address(dst), to_address(src), size, stream),
               "cuMemcpyAsync");
}

class Upload final : public Cargo {
 public:
  explicit Upload(Copy copy) : copy_(copy), stores_(copy.nbytes) {}
  [[nodiscard]] size_t size() const override { return copy_.nbytes; }
  void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept override {
    const auto copy = stores_.past_cache(offset) ? copy::bulk_copy_past_cache : copy::bulk_copy;
    copy(staged, static_cast<const uint8_t*>(copy_.src) + offset, size);
  }
  Error move_on_device(size_t offset, size_t size, uint8_t* staged, CUstream stream) override {
    return queue_direct(static_cast<uint8_t*>(copy_.dst) + offset, staged, size, stream);
  }

 private:
  Copy copy_;
  copy::StoreChoice stores_;
};

class Download final : public Cargo {
 public:
  explicit Download(Copy copy) : copy_(copy) {}
  [[nodiscard]] size_t size() const override { return copy_.nbytes; }
  void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept override {
    copy::bulk_copy_past_cache(static_cast<uint8_t*>(copy_.dst) + offset, staged, size);
  }
  Error move_on_device(size_t offset, size_t size, uint8_t* staged, CUstream stream) override {
    return queue_direct(staged, static_cast<const uint8_t*>(copy_.src) + offset, size, stream);
  }

 private:
  Copy copy_;
};

class FileUpload final : public Cargo {
 public:
  FileUpload(void* dst, copy::FileRange& file, size_t size)
      : dst_(dst), file_(file), size_(size), stores_(size) {}
  [[nodiscard]] size_t size() const override { return size_; }
  void move_on_host(size_t offset, size_t size, uint8_t* staged) noexcept override {
    const auto read = [&](size_t at, size_t part, uint8_t* into) {
      file_.read(offset + at, part, into);
    };
    stores_.past_cache(offset) ? copy::fill_past_cache(staged, size, read) : read(0, size, staged);
  }
  Error host_status() override { return file_.status(); }
  Error move_on_device(size_t offset, size_t size, uint8_t* staged, CUstream stream) override {
    return queue_direct(static_cast<uint8_t*>(dst_) + offset, staged, size, stream);
  }

 private:
  void* dst_;
  copy::FileRange& file_;
  size_t size_;
  copy::StoreChoice stores_;
};

bool is_device(Memory memory) {
  return memory == Memory::kOwnDevice || memory == Memory::kOtherDevice;
}

Error resolve(RangeChecker& checker, CheckedCopy& copy) {
  const Result<Memory> to = checker.resolve(copy.dst, copy.nbytes, copy.to);
  MILLPOND_TRY(to.error());
  const Result<Memory> from = checker.resolve(copy.src, copy.nbytes, copy.from);
  MILLPOND_TRY(from.error());
  copy.to = *to;
  copy.from = *from;
  return Error::Ok;
}

// False, with nothing queued, if the copy is not between pageable and device memory or there is no
// ring. `context` is the primary one, and has the stream's events.
Result<bool> try_staged(const CheckedCopy& copy, CUcontext context, CUstream stream) {
  const bool uploads = copy.from == Memory::kPageable && is_device(copy.to);
  const bool downloads = is_device(copy.from) && copy.to == Memory::kPageable &&
                         copy.nbytes >= kSmallestStagedDownload;
  if (!uploads && !downloads) {
    return false;
  }
  Result<Staging::Lease> ring = Staging::lease(context, stream, uploads ? copy.nbytes : 0);
  MILLPOND_TRY(ring.error());
  if (*ring == nullptr) {
    return false;
  }
  if (uploads) {
    Upload cargo(copy);
    MILLPOND_TRY(upload(cargo, **ring, stream));
  } else {
    Download cargo(copy);
    MILLPOND_TRY(download(cargo, **ring, stream));
  }
  return true;
}

// CUDA does not promise that pageable memory is done with when its own call returns.
Error copy_pageable_async(const CheckedCopy& copy, CUcontext context, CUstream stream) {
  MILLPOND_TRY(
      require_no_capture(stream, "a copy of pageable memory (allocate_host gives pinned)"));
  const Result<Context> own = context_of(stream, context);
  MILLPOND_TRY(own.error());
  // A ring must not come to depend on a context that the user may destroy.
  const Result<bool> staged = own->root() == context ? try_staged(copy, context, stream) : false;
  if (!staged.ok() || *staged) {
    return staged.error();
  }
  // If the copy itself waited for earlier work, the driver would hold up other threads meanwhile.
  MILLPOND_TRY(synchronize(stream));
  MILLPOND_TRY(queue_direct(copy.dst, copy.src, copy.nbytes, stream));
  return synchronize(stream);
}

Result<CUcontext> context_holding(const void* pointer) {
  const Result<DeviceIndex> index = device_of(pointer);
  const Result<CudaDevice*> device = index.ok() ? cuda_device(*index) : index.error();
  MILLPOND_TRY(device.error());
  return (*device)->context;
}

// Without peer access, only the peer call reaches another GPU's mapped pages; but no graph takes
// it.
Error queue_unstaged(const CheckedCopy& copy, CUstream stream) {
  const bool may_cross = driver().device_count > 1 && is_device(copy.to) && is_device(copy.from) &&
                         (copy.to == Memory::kOtherDevice || copy.from == Memory::kOtherDevice);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (may_cross) {
    MILLPOND_TRY(check(driver().stream_is_capturing(stream, &status), "cuStreamIsCapturing"));
  }
  if (!may_cross || status != CU_STREAM_CAPTURE_STATUS_NONE) {
    return queue_direct(copy.dst, copy.src, copy.nbytes, stream);
  }
  const Result<CUcontext> to = context_holding(copy.dst);
  MILLPOND_TRY(to.error());
  const Result<CUcontext> from = context_holding(copy.src);
  MILLPOND_TRY(from.error());
  return check(driver().memcpy_peer_async(to_address(copy.dst), *to, to_address(copy.src), *from,
                                          copy.nbytes, stream),
               "cuMemcpyPeerAsync");
}

}  // namespace

Result<CUcontext> context_for_blocking_copy(CudaDevice& device) {
  const Result<Context> context = context_of(CU_STREAM_LEGACY, device.context);
  MILLPOND_TRY(context.error());
  if (context->kind != Context::Kind::kCreated) {
    return context->handle;
  }
  MILLPOND_TRY(require_no_capture(CU_STREAM_LEGACY, "a blocking copy"));
  MILLPOND_TRY(relaxed([] { return synchronize(CU_STREAM_LEGACY); }));
  return device.context;
}

Result<CudaDevice*> device_for_copy(DeviceIndex index) {
  if (health().load(std::memory_order_relaxed) != backend::Health::kGood) {
    return halt_reason();
  }
  return cuda_device(index);
}

Result<CheckedCopy> check_ranges(const RangeChecker& checker, Copy copy) {
  MILLPOND_TRY(check_copy(copy.dst, copy.src, copy.nbytes));
  if (copy.nbytes == 0) {
    return CheckedCopy{copy};
  }
  const Result<Memory> to = checker.check(copy.dst, copy.nbytes, true);
  MILLPOND_TRY(to.error());
  const Result<Memory> from = checker.check(copy.src, copy.nbytes, false);
  MILLPOND_TRY(from.error());
  return CheckedCopy{copy, *to, *from};
}

Error queue_blocking(CudaDevice& device, RangeChecker& checker, CheckedCopy copy) {
  if (copy.nbytes >= kSmallestStagedUpload || driver().device_count > 1) {
    MILLPOND_TRY(resolve(checker, copy));
  }
  if (copy.nbytes >= kSmallestStagedUpload) {
    // Staging reads the source at once, and earlier work may still be writing it.
    MILLPOND_TRY(copy.from == Memory::kPageable ? synchronize(CU_STREAM_LEGACY) : Error::Ok);
    const Result<bool> staged = try_staged(copy, device.context, CU_STREAM_LEGACY);
    if (!staged.ok() || *staged) {
      return staged.error();
    }
  }
  return queue_unstaged(copy, CU_STREAM_LEGACY);
}

Error copy(void* dst, const void* src, size_t size, DeviceIndex index) noexcept {
  const Result<CudaDevice*> device = device_for_copy(index);
  MILLPOND_TRY(device.error());
  RangeChecker checker(**device);
  const Result<CheckedCopy> checked = check_ranges(checker, {dst, src, size});
  if (!checked.ok() || size == 0) {
    return checked.error();
  }
  return on_legacy_stream(**device, [&] { return queue_blocking(**device, checker, *checked); });
}

Error copy_async(void* dst, const void* src, size_t size, DeviceIndex index,
                 CUstream stream) noexcept {
  const Result<CudaDevice*> device = device_for_copy(index);
  MILLPOND_TRY(device.error());
  RangeChecker checker(**device);
  Result<CheckedCopy> checked = check_ranges(checker, {dst, src, size});
  if (!checked.ok() || size == 0) {
    return checked.error();
  }
  CUcontext context = (*device)->context;
  const Result<Context> current =
      context_of(is_default_stream(stream) ? stream : CU_STREAM_LEGACY, context);
  MILLPOND_TRY(current.error());
  return in_context(current->handle, [&] {
    return relaxed([&] {
      MILLPOND_TRY(resolve(checker, *checked));
      return checked->to == Memory::kPageable || checked->from == Memory::kPageable
                 ? copy_pageable_async(*checked, context, stream)
                 : queue_unstaged(*checked, stream);
    });
  });
}

std::optional<Error> copy_file(void* dst, const char* path, uint64_t offset, size_t size,
                               DeviceIndex index) noexcept {
  const Result<CudaDevice*> device = device_for_copy(index);
  MILLPOND_TRY(device.error());
  MILLPOND_TRY(check_ranges(RangeChecker(**device), {dst, dst, size}).error());
  copy::FileRange file(path, offset);
  if (const Error error = file.open(size); error != Error::Ok || size == 0) {
    return error;
  }
  bool staged = true;
  const Error error = on_legacy_stream(**device, [&] {
    Result<Staging::Lease> ring = Staging::lease((*device)->context, CU_STREAM_LEGACY, size);
    MILLPOND_TRY(ring.error());
    staged = *ring != nullptr;
    FileUpload cargo(dst, file, size);
    return staged ? upload(cargo, **ring, CU_STREAM_LEGACY) : Error::Ok;
  });
  return staged ? std::optional(error) : std::nullopt;
}

}  // namespace millpond::cuda
