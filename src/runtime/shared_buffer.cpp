#include <fcntl.h>
#include <millpond/shared_buffer.h>

#include <memory>
#include <string>
#include <utility>

#include "runtime/owned_region.h"
#include "runtime/share_manifest.h"

namespace millpond {

struct detail::Shared {
  Descriptor memory;
  runtime::OwnedRegion region;
  size_t size = 0;
  Access access = Access::ReadWrite;
};

namespace {

/// The manifest, then the memory.
constexpr size_t kDescriptorCount = 2;

Result<Descriptor> duplicate(int descriptor) {
  Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  return copy.is_open() ? Result(std::move(copy)) : fail_in_system("duplicating a descriptor");
}

// The kernel then refuses every write through it. CUDA has no such descriptor.
Result<Descriptor> reopen_read_only(int descriptor) {
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
  Descriptor copy(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return copy.is_open() ? Result(std::move(copy)) : fail_in_system("reopening shared memory");
}

// Makes new memory if `memory` is not open.
Result<detail::Shared*> map(size_t size, Device device, Descriptor memory, Access access) {
  auto state = std::make_unique<detail::Shared>();
  MILLPOND_TRY(state->region.open(size, device, false));
  int number = memory.release();
  const Error error = state->region.share(size, number, access == Access::ReadWrite);
  state->memory = Descriptor(number);
  MILLPOND_TRY(error);
  state->size = size;
  state->access = access;
  return state.release();
}

}  // namespace

Result<SharedBuffer> SharedBuffer::create(size_t size, Device device) {
  const Result<detail::Shared*> state =
      catch_host_exhaustion([&] { return map(size, device, Descriptor(), Access::ReadWrite); });
  MILLPOND_TRY(state.error());
  return SharedBuffer(*state);
}

Result<SharedBuffer> SharedBuffer::import_descriptors(Span<const int> descriptors, Access access) {
  if (descriptors.size() != kDescriptorCount) {
    return fail(Error::InvalidArgument, "cannot import %zu descriptors: an export has %zu",
                descriptors.size(), kDescriptorCount);
  }
  const Result<runtime::ShareManifest> manifest =
      runtime::read_manifest(descriptors[0], descriptors[1]);
  MILLPOND_TRY(manifest.error());
  const Result<Device> device = runtime::device_with_uuid(
      static_cast<DeviceType>(manifest->device_type), manifest->device_uuid);
  MILLPOND_TRY(device.error());
  Result<Descriptor> memory = duplicate(descriptors[1]);
  MILLPOND_TRY(memory.error());
  const Result<detail::Shared*> state = catch_host_exhaustion([&] {
    return map(manifest->size, *device, std::move(*memory),
               manifest->read_only != 0 ? Access::ReadOnly : access);
  });
  MILLPOND_TRY(state.error());
  return SharedBuffer(*state);
}

Result<std::vector<int>> SharedBuffer::export_descriptors(Access access) const {
  if (state_ == nullptr) {
    return fail(Error::InvalidState, "this SharedBuffer is empty or moved from");
  }
  return catch_host_exhaustion([&]() -> Result<std::vector<int>> {
    const bool read_only = access != Access::ReadWrite || state_->access != Access::ReadWrite;
    const Result<runtime::Uuid> uuid = runtime::uuid_of(device());
    MILLPOND_TRY(uuid.error());
    Result<Descriptor> memory = read_only && device().is_cpu()
                                    ? reopen_read_only(state_->memory.get())
                                    : duplicate(state_->memory.get());
    MILLPOND_TRY(memory.error());
    Result<Descriptor> manifest =
        runtime::write_manifest({.device_type = static_cast<uint16_t>(device().type()),
                                 .read_only = read_only,
                                 .size = state_->size,
                                 .device_uuid = *uuid},
                                memory->get());
    MILLPOND_TRY(manifest.error());
    std::vector<int> descriptors{manifest->get(), memory->get()};
    manifest->release();
    memory->release();
    return descriptors;
  });
}

SharedBuffer::~SharedBuffer() { delete state_; }

SharedBuffer::SharedBuffer(SharedBuffer&& other) noexcept
    : state_(std::exchange(other.state_, nullptr)) {}

SharedBuffer& SharedBuffer::operator=(SharedBuffer&& other) noexcept {
  SharedBuffer taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

void* SharedBuffer::data() const { return state_ != nullptr ? state_->region.data() : nullptr; }
size_t SharedBuffer::size() const { return state_ != nullptr ? state_->size : 0; }
Device SharedBuffer::device() const {
  return state_ != nullptr ? state_->region.device() : Device();
}
Access SharedBuffer::access() const {
  return state_ != nullptr ? state_->access : Access::ReadWrite;
}

}  // namespace millpond
