#include "fake_cuda/driver/address_space.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>

#include "fake_cuda/driver/oracle.h"

namespace fake_cuda {
namespace {

constexpr size_t kFileAlignment = size_t{64} << 10;

struct AddressSpace {
  std::map<uintptr_t, std::shared_ptr<Mapping>> mappings;
  std::map<int, size_t> bytes_by_device;
  uint64_t next_physical = 0;
  /// One sparse file holds all memory that can have aliases, at its physical address.
  int file = memfd_create("fake-cuda", MFD_CLOEXEC);
};

AddressSpace& space() { return immortal<AddressSpace>(); }

size_t& live_bytes(int device) {
  return device == kHost ? live().pinned_bytes : live().physical_bytes;
}

size_t& live_count(Origin origin) {
  if (origin == Origin::Map) {
    return live().mappings;
  }
  return origin == Origin::Alloc ? live().allocations : live().registrations;
}

/// The last mapping that starts at or before `address`, if it ends after `after`.
std::shared_ptr<Mapping> last_mapping(uintptr_t address, uintptr_t after) {
  const auto next = space().mappings.upper_bound(address);
  if (next == space().mappings.begin()) {
    return nullptr;
  }
  const auto& mapping = std::prev(next)->second;
  return mapping->start + mapping->bytes > after ? mapping : nullptr;
}

}  // namespace

Memory::Memory(int device, size_t bytes) : device_(device), extent_{space().next_physical, bytes} {
  size_t& used = space().bytes_by_device[device];
  require(device == kHost || bytes <= config().device_bytes - used, CUDA_ERROR_OUT_OF_MEMORY);
  used += bytes;
  live_bytes(device) += bytes;
  space().next_physical += (bytes / kFileAlignment + 1) * kFileAlignment;
}

Memory::~Memory() {
  space().bytes_by_device[device_] -= extent_.bytes;
  live_bytes(device_) -= extent_.bytes;
  forget(extent_);
  if (own_file_ >= 0) {
    close(own_file_);
  }
  if (in_file_) {
    fallocate(space().file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(extent_.start), static_cast<off_t>(extent_.bytes));
  }
}

void Memory::adopt(int file) {
  own_file_ = fcntl(file, F_DUPFD_CLOEXEC, 0);
  require(own_file_ >= 0, CUDA_ERROR_OPERATING_SYSTEM);
}

void Memory::move_to_own_file() {
  own_file_ = memfd_create("fake-cuda-shared", MFD_CLOEXEC);
  const SharedTrailer trailer{.device = device_};
  require(own_file_ >= 0 && pwrite(own_file_, &trailer, sizeof trailer,
                                   static_cast<off_t>(extent_.bytes)) == sizeof trailer,
          CUDA_ERROR_OPERATING_SYSTEM);
  const auto start = static_cast<off_t>(extent_.start);
  const auto end = static_cast<off_t>(extent_.start + extent_.bytes);
  for (off_t from = start; (from = lseek(space().file, from, SEEK_DATA)) >= 0 && from < end;) {
    const off_t to = from - start;
    const auto bytes =
        static_cast<size_t>(std::min(lseek(space().file, from, SEEK_HOLE), end) - from);
    require(
        lseek(own_file_, to, SEEK_SET) == to && sendfile(own_file_, space().file, &from, bytes) > 0,
        CUDA_ERROR_OPERATING_SYSTEM);
  }
  for (const auto& [address, mapping] : space().mappings) {
    if (mapping->memory.get() == this) {
      require(mmap(as_pointer(address), extent_.bytes,
                   mapping->granted != 0 ? PROT_READ | PROT_WRITE : PROT_NONE,
                   MAP_SHARED | MAP_FIXED, own_file_, 0) != MAP_FAILED,
              CUDA_ERROR_OPERATING_SYSTEM);
    }
  }
}

void Memory::show_at(uintptr_t address) {
  if (own_file_ >= 0) {
    require(mmap(as_pointer(address), extent_.bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, own_file_,
                 0) != MAP_FAILED,
            CUDA_ERROR_OPERATING_SYSTEM);
    return;
  }
  require(ftruncate(space().file, static_cast<off_t>(space().next_physical)) == 0 &&
              mmap(as_pointer(address), extent_.bytes, PROT_NONE, MAP_SHARED | MAP_FIXED,
                   space().file, static_cast<off_t>(extent_.start)) != MAP_FAILED,
          CUDA_ERROR_OPERATING_SYSTEM);
  in_file_ = true;
}

void add_mapping(Origin origin, uintptr_t start, std::shared_ptr<Memory> memory,
                 DeviceSet granted) {
  const size_t bytes = memory->extent().bytes;
  space().mappings[start] =
      std::make_shared<Mapping>(Mapping{origin, start, bytes, std::move(memory), granted, {}});
  ++live_count(origin);
}

void remove_mapping(Mapping& mapping, const char* call) {
  const uintptr_t start = mapping.start;
  if (!mapping.uses.known_complete()) {
    violation("in use: %s of %zu bytes at %#zx, which work may still touch", call, mapping.bytes,
              start);
  }
  --live_count(mapping.origin);
  mapping.memory.reset();
  space().mappings.erase(start);
}

Mapping* mapping_at(uintptr_t address) { return last_mapping(address, address).get(); }

bool any_mapping_in(uintptr_t start, size_t bytes) {
  return last_mapping(start + bytes - 1, start) != nullptr;
}

std::vector<Piece> pieces_of(Range range) {
  std::vector<Piece> pieces;
  uintptr_t address = as_address(range.start);
  for (size_t left = range.bytes; left != 0;) {
    const std::shared_ptr<Mapping> mapping = last_mapping(address, address);
    if (mapping == nullptr) {
      return {};
    }
    const size_t offset = address - mapping->start;
    const size_t bytes = std::min(left, mapping->bytes - offset);
    pieces.push_back({mapping, address, {mapping->memory->extent().start + offset, bytes}});
    address += bytes;
    left -= bytes;
  }
  return pieces;
}

std::vector<Extent> physical_extents(Range range) {
  const Lock lock;
  std::vector<Extent> extents;
  for (const Piece& piece : pieces_of(range)) {
    extents.push_back(piece.extent);
  }
  return extents;
}

bool is_fit_for_rdma(Range range) {
  const Lock lock;
  const std::vector<Piece> pieces = pieces_of(range);
  return !pieces.empty() && std::all_of(pieces.begin(), pieces.end(), [](const Piece& piece) {
    return piece.mapping->memory->fit_for_rdma;
  });
}

size_t physical_bytes(int device) {
  const Lock lock;
  return space().bytes_by_device[device];
}

}  // namespace fake_cuda
