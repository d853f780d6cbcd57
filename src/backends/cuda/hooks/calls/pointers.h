#pragma once

// The hooks that describe or register an address. The driver knows only the pages behind a block.

#include "backends/cuda/hooks/original.h"

namespace millpond::cuda::hooks {

CUresult get_address_range(Original<PFN_cuMemGetAddressRange_v3020> original, CUdeviceptr* start,
                           size_t* size, CUdeviceptr address);
CUresult get_pointer_attribute(Original<PFN_cuPointerGetAttribute_v4000> original, void* value,
                               CUpointer_attribute attribute, CUdeviceptr address);
CUresult get_pointer_attributes(Original<PFN_cuPointerGetAttributes_v7000> original, unsigned count,
                                CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address);
CUresult set_pointer_attribute(Original<PFN_cuPointerSetAttribute_v6000> original,
                               const void* value, CUpointer_attribute attribute,
                               CUdeviceptr address);
CUresult retain_page(Original<PFN_cuMemRetainAllocationHandle_v11000> original,
                     CUmemGenericAllocationHandle* page, void* pointer);
CUresult export_range(Original<PFN_cuMemGetHandleForAddressRange_v11070> original, void* handle,
                      CUdeviceptr start, size_t size, CUmemRangeHandleType type,
                      unsigned long long flags);

}  // namespace millpond::cuda::hooks
