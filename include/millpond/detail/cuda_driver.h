#pragma once

// The CUDA driver, as the library has loaded it. The command and Python call it through this table
// too, so that they need not link it. Only in a build with CUDA.

#include <cuda.h>
#include <cudaTypedefs.h>
#include <millpond/detail/export.h>
#include <millpond/result.h>

// Each function that the library calls, with the version of the signature that it asks for.
#define MILLPOND_DRIVER_FUNCTIONS(X)                                 \
  X(init, cuInit, 2000)                                              \
  X(get_error_name, cuGetErrorName, 6000)                            \
  X(device_get_count, cuDeviceGetCount, 2000)                        \
  X(device_get, cuDeviceGet, 2000)                                   \
  X(device_get_name, cuDeviceGetName, 2000)                          \
  X(device_get_uuid, cuDeviceGetUuid, 11040)                         \
  X(device_can_access_peer, cuDeviceCanAccessPeer, 4000)             \
  X(device_total_mem, cuDeviceTotalMem, 3020)                        \
  X(device_get_attribute, cuDeviceGetAttribute, 2000)                \
  X(primary_ctx_retain, cuDevicePrimaryCtxRetain, 7000)              \
  X(primary_ctx_get_state, cuDevicePrimaryCtxGetState, 7000)         \
  X(primary_ctx_release, cuDevicePrimaryCtxRelease, 11000)           \
  X(ctx_get_id, cuCtxGetId, 12000)                                   \
  X(ctx_get_current, cuCtxGetCurrent, 4000)                          \
  X(ctx_get_device, cuCtxGetDevice, 2000)                            \
  X(ctx_push, cuCtxPushCurrent, 4000)                                \
  X(ctx_pop, cuCtxPopCurrent, 4000)                                  \
  X(ctx_record_event, cuCtxRecordEvent, 12050)                       \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010) \
  X(stream_create, cuStreamCreate, 2000)                             \
  X(stream_destroy, cuStreamDestroy, 4000)                           \
  X(stream_get_id, cuStreamGetId, 12000)                             \
  X(stream_get_ctx, cuStreamGetCtx, 12050)                           \
  X(stream_is_capturing, cuStreamIsCapturing, 10000)                 \
  X(stream_get_capture_info, cuStreamGetCaptureInfo, 12030)          \
  X(stream_wait_event, cuStreamWaitEvent, 3020)                      \
  X(stream_synchronize, cuStreamSynchronize, 2000)                   \
  X(event_create, cuEventCreate, 2000)                               \
  X(event_destroy, cuEventDestroy, 4000)                             \
  X(event_record, cuEventRecord, 2000)                               \
  X(event_query, cuEventQuery, 2000)                                 \
  X(event_synchronize, cuEventSynchronize, 2000)                     \
  X(user_object_create, cuUserObjectCreate, 11030)                   \
  X(user_object_release, cuUserObjectRelease, 11030)                 \
  X(graph_retain_user_object, cuGraphRetainUserObject, 11030)        \
  X(graph_node_get_dependencies, cuGraphNodeGetDependencies, 12030)  \
  X(mem_get_info, cuMemGetInfo, 3020)                                \
  X(mem_alloc, cuMemAlloc, 3020)                                     \
  X(mem_free, cuMemFree, 3020)                                       \
  X(mem_get_granularity, cuMemGetAllocationGranularity, 10020)       \
  X(mem_address_reserve, cuMemAddressReserve, 10020)                 \
  X(mem_address_free, cuMemAddressFree, 10020)                       \
  X(mem_create, cuMemCreate, 10020)                                  \
  X(mem_release, cuMemRelease, 10020)                                \
  X(mem_map, cuMemMap, 10020)                                        \
  X(mem_unmap, cuMemUnmap, 10020)                                    \
  X(mem_set_access, cuMemSetAccess, 10020)                           \
  X(mem_export, cuMemExportToShareableHandle, 10020)                 \
  X(mem_import, cuMemImportFromShareableHandle, 10020)               \
  X(ipc_get_mem_handle, cuIpcGetMemHandle, 4010)                     \
  X(mem_host_register, cuMemHostRegister, 6050)                      \
  X(mem_host_unregister, cuMemHostUnregister, 4000)                  \
  X(pointer_get_attributes, cuPointerGetAttributes, 7000)            \
  X(module_load_data, cuModuleLoadData, 2000)                        \
  X(module_get_function, cuModuleGetFunction, 2000)                  \
  X(launch_kernel, cuLaunchKernel, 4000)                             \
  X(memcpy_async, cuMemcpyAsync, 4000)                               \
  X(memcpy_peer_async, cuMemcpyPeerAsync, 4000)                      \
  X(memset_async, cuMemsetD8Async, 3020)

// Those that only the users of this header call.
#define MILLPOND_CLIENT_DRIVER_FUNCTIONS(X) X(stream_query, cuStreamQuery, 2000)

namespace millpond::detail {

/// In every call, a null stream is the legacy one.
struct CudaDriver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): declares a member.
#define MILLPOND_DECLARE(member, symbol, version) PFN_##symbol##_v##version member = nullptr;
  MILLPOND_DRIVER_FUNCTIONS(MILLPOND_DECLARE)
  MILLPOND_CLIENT_DRIVER_FUNCTIONS(MILLPOND_DECLARE)
#undef MILLPOND_DECLARE

  int device_count = 0;
};

/// The library's table, which lasts for ever. The first call blocks while it opens and initialises
/// libcuda.so.1, and the outcome is remembered. NotFound if there is no driver or no device;
/// InvalidState in the child of a process that had opened it. Thread-safe, and legal during
/// capture.
MILLPOND_API Result<const CudaDriver*> open_cuda_driver() noexcept;

}  // namespace millpond::detail
