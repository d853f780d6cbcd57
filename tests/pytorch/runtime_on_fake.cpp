// The CUDA runtime calls that c10 and the allocator make, over the fake driver. Defined in the
// program, they take the place of the real runtime's, which would refuse that driver.

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace {

thread_local int current_device = 0;

void use_primary_context() {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, current_device);
  cuCtxSetCurrent(context);
}

// Any context of the current device will do. The runtime's codes are the driver's.
cudaError_t in_device(auto call) {
  if (CUdevice device = -1; cuCtxGetDevice(&device) != CUDA_SUCCESS || device != current_device) {
    use_primary_context();
  }
  return static_cast<cudaError_t>(call());
}

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

#pragma GCC visibility push(default)

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) {
  return in_device([&] { return cuDeviceGetCount(count); });
}
cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return in_device([] { return CUDA_SUCCESS; });
}
cudaError_t cudaDeviceEnablePeerAccess(int /*peerDevice*/, unsigned /*flags*/) {
  return cudaSuccess;
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  *leastPriority = 0;
  *greatestPriority = -1;
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int /*priority*/) {
  return in_device([&] { return cuStreamCreate(pStream, flags); });
}
cudaError_t cudaStreamGetId(cudaStream_t hStream, unsigned long long* streamId) {
  return in_device([&] { return cuStreamGetId(hStream, streamId); });
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return in_device([&] { return cuStreamSynchronize(stream); });
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  CUstreamCaptureStatus status{};
  const cudaError_t error = in_device([&] { return cuStreamIsCapturing(stream, &status); });
  *pCaptureStatus = static_cast<cudaStreamCaptureStatus>(status);
  return error;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  auto exchanged = static_cast<CUstreamCaptureMode>(*mode);
  const cudaError_t error =
      in_device([&] { return cuThreadExchangeStreamCaptureMode(&exchanged); });
  *mode = static_cast<cudaStreamCaptureMode>(exchanged);
  return error;
}
// These four serve PyTorch's own allocator, and tensors that are not cached.
cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return in_device([&] { return cuMemAlloc(reinterpret_cast<CUdeviceptr*>(devPtr), size); });
}
cudaError_t cudaFree(void* devPtr) {
  return in_device([&] {
    // The primary context covers its green ones.
    CUcontext primary = nullptr;
    cuDevicePrimaryCtxRetain(&primary, current_device);
    cuCtxPushCurrent(primary);
    const CUresult waited = cuCtxSynchronize();
    cuCtxPopCurrent(&primary);
    return waited != CUDA_SUCCESS || devPtr == nullptr ? waited : cuMemFree(address_of(devPtr));
  });
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return in_device([&] { return cuMemGetInfo(free, total); });
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  *prop = {};
  return in_device([&] { return cuDeviceTotalMem(&prop->totalGlobalMem, device); });
}
cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return in_device([&] { return cuMemcpyAsync(address_of(dst), address_of(src), count, stream); });
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return in_device([&] { return cuEventCreate(event, flags); });
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return in_device([&] { return cuEventRecord(event, stream); });
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
  return in_device([&] { return cuEventQuery(event); });
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return in_device([&] { return cuEventSynchronize(event); });
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return in_device([&] { return cuEventDestroy(event); });
}

#pragma GCC visibility pop
