// Address reservations, physical handles, and mappings between them.

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "fake_cuda/driver/address_space.h"
#include "fake_cuda/driver/context.h"
#include "fake_cuda/driver/handle_table.h"

namespace fake_cuda {
namespace {

constexpr size_t kGranularity = size_t{2} << 20;
constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct Allocation : Object {
  using Handle = void*;
  static constexpr std::string_view kKind = "memory handle";
  std::shared_ptr<Memory> memory;
};
using Allocations = HandleTable<Allocation>;

struct Reservations : std::map<uintptr_t, size_t> {};

struct SharedByInode : std::map<ino_t, std::weak_ptr<Memory>> {};

struct stat status_of(int file) {
  struct stat status {};
  require(fstat(file, &status) == 0, CUDA_ERROR_OPERATING_SYSTEM);
  return status;
}

CUmemGenericAllocationHandle make_handle(std::shared_ptr<Memory> memory) {
  Allocation& allocation = Allocations::create();
  allocation.memory = std::move(memory);
  ++live().handles;
  return as_address(Allocations::handle_of(allocation));
}

void require_granular(uintptr_t address, size_t bytes) {
  require(config().virtual_memory, CUDA_ERROR_NOT_SUPPORTED);
  require(bytes != 0 && (address | bytes) % kGranularity == 0);
}

int device_of(const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  require_device(location.id);
  return location.id;
}

/// For mistakes that only a broken allocator makes, and whose error it might drop.
void require_sense(bool condition, const char* mistake, uintptr_t address) {
  if (!condition) {
    violation("misuse: %s at %#zx", mistake, address);
    throw Refusal{CUDA_ERROR_INVALID_VALUE};
  }
}

std::vector<Piece> whole_mappings(uintptr_t start, size_t bytes) {
  require_granular(start, bytes);
  std::vector<Piece> pieces = pieces_of({as_pointer(start), bytes});
  const auto whole = [](const Piece& piece) {
    return piece.mapping->origin == Origin::Map && piece.extent.bytes == piece.mapping->bytes;
  };
  require_sense(!pieces.empty() && std::all_of(pieces.begin(), pieces.end(), whole),
                "a range that is not made of whole mappings", start);
  return pieces;
}

}  // namespace

Range reservation_at(uintptr_t address) {
  const auto& reservations = immortal<Reservations>();
  const auto next = reservations.upper_bound(address);
  if (next == reservations.begin()) {
    return {};
  }
  const auto [start, bytes] = *std::prev(next);
  return address - start < bytes ? Range{as_pointer(start), bytes} : Range{};
}

bool is_reserved(uintptr_t start, size_t bytes) {
  const Range reservation = reservation_at(start);
  return reservation.bytes != 0 &&
         bytes <= reservation.bytes - (start - as_address(reservation.start));
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* prop,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return call("cuMemGetAllocationGranularity", Path::Locked, [&] {
    require(config().virtual_memory, CUDA_ERROR_NOT_SUPPORTED);
    device_of(prop->location);
    *granularity = kGranularity;
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
  return call("cuMemAddressReserve", Path::Locked, [&] {
    require_granular(addr, size);
    require(flags == 0 && (alignment == 0 || std::has_single_bit(alignment)));
    const size_t unit = std::max(alignment, kGranularity);
    require(size <= config().largest_reservation && size + unit > size, CUDA_ERROR_OUT_OF_MEMORY);
    void* padded = mmap(nullptr, size + unit, PROT_NONE, kUnbacked, -1, 0);
    require(padded != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    const size_t lead = unit - as_address(padded) % unit;
    *ptr = as_address(padded) + lead;
    munmap(padded, lead);
    munmap(as_pointer(*ptr + size), unit - lead);
    immortal<Reservations>()[*ptr] = size;
    ++live().reservations;
  });
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
  return call("cuMemAddressFree", Path::Locked, [&] {
    auto& reservations = immortal<Reservations>();
    require_sense(reservations.contains(ptr) && reservations[ptr] == size,
                  "freeing addresses that are not one reservation", ptr);
    require_sense(!any_mapping_in(ptr, size), "freeing addresses that are still mapped", ptr);
    munmap(as_pointer(ptr), size);
    reservations.erase(ptr);
    --live().reservations;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* prop, unsigned long long flags) {
  return call("cuMemCreate", Path::Locked, [&] {
    require_granular(0, size);
    require(flags == 0 && prop->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    const bool is_on_host = prop->location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA;
    auto memory = std::make_shared<Memory>(is_on_host ? kHost : device_of(prop->location), size);
    memory->fit_for_rdma = prop->allocFlags.gpuDirectRDMACapable != 0;
    memory->can_be_exported =
        prop->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    *handle = make_handle(std::move(memory));
  });
}

CUresult cuMemExportToShareableHandle(void* shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType,
                                      unsigned long long flags) {
  return call("cuMemExportToShareableHandle", Path::Locked, [&] {
    const std::shared_ptr<Memory>& memory = Allocations::find(as_pointer(handle)).memory;
    require(flags == 0 && handleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
            memory->can_be_exported);
    if (memory->own_file() < 0) {
      memory->move_to_own_file();
      immortal<SharedByInode>()[status_of(memory->own_file()).st_ino] = memory;
    }
    const int copy = dup(memory->own_file());
    require(copy >= 0, CUDA_ERROR_OPERATING_SYSTEM);
    *static_cast<int*>(shareableHandle) = copy;
  });
}

// Each process counts the memory against its own fake device.
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* osHandle,
                                        CUmemAllocationHandleType shHandleType) {
  return call("cuMemImportFromShareableHandle", Path::Locked, [&] {
    require(shHandleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    const auto file = static_cast<int>(as_address(osHandle));
    const struct stat status = status_of(file);
    SharedTrailer trailer{.magic = 0};
    const off_t bytes = status.st_size - static_cast<off_t>(sizeof trailer);
    require(pread(file, &trailer, sizeof trailer, bytes) == sizeof trailer &&
                trailer.magic == SharedTrailer().magic,
            CUDA_ERROR_OPERATING_SYSTEM);
    std::weak_ptr<Memory>& known = immortal<SharedByInode>()[status.st_ino];
    std::shared_ptr<Memory> memory = known.lock();
    if (memory == nullptr) {
      require_device(trailer.device);
      known = memory = std::make_shared<Memory>(trailer.device, static_cast<size_t>(bytes));
      memory->adopt(file);
    }
    *handle = make_handle(std::move(memory));
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call("cuMemRelease", Path::Locked, [&] {
    Allocation& allocation = Allocations::find(as_pointer(handle));
    allocation.memory.reset();
    Allocations::destroy(allocation);
    --live().handles;
  });
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return call("cuMemMap", Path::Locked, [&] {
    require_granular(ptr, size);
    require(flags == 0);
    const std::shared_ptr<Memory>& memory = Allocations::find(as_pointer(handle)).memory;
    require(offset == 0 && size == memory->extent().bytes, CUDA_ERROR_NOT_SUPPORTED);
    require_sense(is_reserved(ptr, size), "mapping outside a reservation", ptr);
    require_sense(!any_mapping_in(ptr, size), "mapping over a mapping", ptr);
    memory->show_at(ptr);
    add_mapping(Origin::Map, ptr, memory, 0);
  });
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  return call("cuMemUnmap", Path::Locked, [&] {
    const std::vector<Piece> pieces = whole_mappings(ptr, size);
    require(mmap(as_pointer(ptr), size, PROT_NONE, kUnbacked | MAP_FIXED, -1, 0) != MAP_FAILED,
            CUDA_ERROR_OPERATING_SYSTEM);
    for (const Piece& piece : pieces) {
      remove_mapping(*piece.mapping, "cuMemUnmap");
    }
  });
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc* desc, size_t count) {
  return call("cuMemSetAccess", Path::Locked, [&] {
    const std::vector<Piece> pieces = whole_mappings(ptr, size);
    DeviceSet devices = 0;
    for (size_t i = 0; i < count; ++i) {
      require(desc[i].flags == desc[0].flags && desc[i].flags != CU_MEM_ACCESS_FLAGS_PROT_NONE,
              CUDA_ERROR_NOT_SUPPORTED);
      const int user = device_of(desc[i].location);
      const int owner = pieces.front().mapping->memory->device();
      require(user == owner || owner == kHost || are_linked(user, owner),
              CUDA_ERROR_INVALID_DEVICE);
      devices |= only(user);
    }
    require(mprotect(as_pointer(ptr), size, PROT_READ | PROT_WRITE) == 0,
            CUDA_ERROR_OPERATING_SYSTEM);
    for (const Piece& piece : pieces) {
      piece.mapping->granted |= devices;
      piece.mapping->read_only = desc[0].flags == CU_MEM_ACCESS_FLAGS_PROT_READ;
    }
  });
}
