#pragma once

// The hooks of legacy IPC, which the driver has only for memory of its own. They also cover the
// blocks that a framework has from the pool.

#include "backends/cuda/hooks/original.h"
#include "core/range.h"

namespace millpond::cuda::hooks {

/// The allocation around an address of a framework's block, or of one from another process. Empty
/// for any other. A handle for that address opens at its start.
Range allocation_beside_the_hooks(Address address) noexcept;

CUresult get_ipc_handle(Original<PFN_cuIpcGetMemHandle_v4010> original, CUipcMemHandle* handle,
                        CUdeviceptr address);
CUresult open_ipc_handle(Original<PFN_cuIpcOpenMemHandle_v11000> original, CUdeviceptr* start,
                         CUipcMemHandle handle, unsigned flags);
CUresult close_ipc_handle(Original<PFN_cuIpcCloseMemHandle_v4010> original, CUdeviceptr start);

}  // namespace millpond::cuda::hooks
