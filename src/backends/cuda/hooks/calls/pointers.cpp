#include "backends/cuda/hooks/calls/pointers.h"

#include "backends/cuda/hooks/calls/ipc.h"
#include "backends/cuda/hooks/gpus.h"
#include "backends/cuda/hooks/registrars.h"
#include "backends/cuda/scopes.h"

namespace millpond::cuda::hooks {
namespace {

template <typename T>
void store(void* value, T answer) {
  *static_cast<T*>(value) = answer;
}

// A registrar asks what an address is before it does anything with it.
Found examine(Address address) {
  const Found found = find_block(address);
  if (found.block) {
    look_for_registrars();
  }
  return found;
}

bool is_freed(const Found& found, Address address) {
  return found.served != nullptr && !found.block && !found.served->has_other_users() &&
         pool::address_directory.find(address).kind != pool::AddressKind::kRegion &&
         is_pool_memory(address);
}

/// The driver answers for this as it would for memory that it had freed.
Address unknown_address() {
  static constinit char byte = 0;
  return to_address(&byte);
}

bool has_synchronous_copies(const Gpu& gpu) {
  unsigned flags = 0;
  (void)in_context(gpu.device.context,
                   [&] { return check(unhooked.ctx_get_flags.load()(&flags), "cuCtxGetFlags"); });
  return (flags & CU_CTX_SYNC_MEMOPS) != 0;
}

void describe_block(void* value, CUpointer_attribute attribute, const Found& found) {
  const Block& block = *found.block;
  const bool is_plain = found.gpu != nullptr && block.pool == nullptr;
  const Range mapping{round_down(block.range.start, kGranule), round_up(block.range.end, kGranule)};
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return store<CUdeviceptr>(value, mapping.start);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return store(value, mapping.size());
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      // Apart from the driver's own, which count from 1, and from each other pool's.
      return store<unsigned long long>(
          value,
          block.number | (found.gpu != nullptr ? static_cast<uint64_t>(found.gpu->index) + 2 : 1)
                             << 56);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return store(value, is_plain ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return store(value, block.pool != nullptr ? block.pool->handle.load() : nullptr);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return found.gpu != nullptr ? store(value, is_plain ? found.gpu->device.context : nullptr)
                                  : void();
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return found.gpu != nullptr ? store(value, has_synchronous_copies(*found.gpu) ? 1 : 0)
                                  : void();
    default:
      return;
  }
}

/// What the driver would call the allocation at an address; empty if its own answer is right.
Range allocation_of(const Found& found, Address address) {
  return found.block ? found.block->range : allocation_beside_the_hooks(address);
}

void correct(void* value, CUpointer_attribute attribute, const Found& found, Address address) {
  const bool is_start = attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR;
  if (is_start || attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
    if (const Range range = allocation_of(found, address); !range.empty()) {
      store<uint64_t>(value, is_start ? range.start : range.size());
    }
  } else if (found.block) {
    describe_block(value, attribute, found);
  } else if (attribute == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE && found.gpu != nullptr &&
             !allocation_of(found, address).empty()) {
    store(value, 1);
  }
}

void note_registration() {
  note_registrar("one that set up RDMA");
  look_for_registrars();
}

}  // namespace

CUresult get_address_range(Original<PFN_cuMemGetAddressRange_v3020> original, CUdeviceptr* start,
                           size_t* size, CUdeviceptr address) {
  const Found found = examine(address);
  const CUresult result =
      original(start, size, is_freed(found, address) ? unknown_address() : address);
  const Range range = result == CUDA_SUCCESS ? allocation_of(found, address) : Range{};
  if (!range.empty() && start != nullptr) {
    *start = range.start;
  }
  if (!range.empty() && size != nullptr) {
    *size = range.size();
  }
  return result;
}

CUresult get_pointer_attribute(Original<PFN_cuPointerGetAttribute_v4000> original, void* value,
                               CUpointer_attribute attribute, CUdeviceptr address) {
  const Found found = examine(address);
  const CUresult result =
      original(value, attribute, is_freed(found, address) ? unknown_address() : address);
  if (result == CUDA_SUCCESS) {
    correct(value, attribute, found, address);
  }
  return result;
}

CUresult get_pointer_attributes(Original<PFN_cuPointerGetAttributes_v7000> original, unsigned count,
                                CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  const Found found = examine(address);
  const bool was_freed = is_freed(found, address);
  const CUresult result =
      original(count, attributes, values, was_freed ? unknown_address() : address);
  for (unsigned index = 0; result == CUDA_SUCCESS && index < count; ++index) {
    if (!was_freed) {
      correct(values[index], attributes[index], found, address);
    } else if (attributes[index] == CU_POINTER_ATTRIBUTE_HOST_POINTER) {
      store(values[index], to_pointer(address));
    }
  }
  return result;
}

// Mapped pages cannot have this attribute, but their whole context can.
CUresult set_pointer_attribute(Original<PFN_cuPointerSetAttribute_v6000> original,
                               const void* value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  const Found found = find_block(address);
  if (!found.block || found.gpu == nullptr || value == nullptr ||
      attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
    return original(value, attribute, address);
  }
  if (*static_cast<const int*>(value) == 0) {
    return CUDA_SUCCESS;
  }
  note_registration();
  return to_result(in_context(found.gpu->device.context, [] {
    unsigned flags = 0;
    MILLPOND_TRY(check(unhooked.ctx_get_flags.load()(&flags), "cuCtxGetFlags"));
    // The flag for mapped memory is always reported, and may not be set.
    return check(
        unhooked.ctx_set_flags.load()((flags & ~unsigned{CU_CTX_MAP_HOST}) | CU_CTX_SYNC_MEMOPS),
        "cuCtxSetFlags");
  }));
}

// The caller would take the page for the whole block.
CUresult retain_page(Original<PFN_cuMemRetainAllocationHandle_v11000> original,
                     CUmemGenericAllocationHandle* page, void* pointer) {
  const Address address = to_address(pointer);
  return allocation_of(examine(address), address).empty() ? original(page, pointer)
                                                          : CUDA_ERROR_INVALID_VALUE;
}

CUresult export_range(Original<PFN_cuMemGetHandleForAddressRange_v11070> original, void* handle,
                      CUdeviceptr start, size_t size, CUmemRangeHandleType type,
                      unsigned long long flags) {
  if (place_of(start).gpu != nullptr) {
    note_registration();
  }
  return original(handle, start, size, type, flags);
}

}  // namespace millpond::cuda::hooks
