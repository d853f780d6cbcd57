#include "fake_cuda/driver/context.h"

#include <algorithm>
#include <cstdio>

namespace fake_cuda {
namespace {

constexpr uintptr_t kFirstContext = 0xC0000;
constexpr uintptr_t kContextStride = 64;

// Trivially destructible, so that thread-local destructors may still call the driver.
struct ContextStack {
  std::array<CUcontext, 32> contexts{};
  size_t size = 0;
};
thread_local ContextStack stack;

/// Under the lock.
std::array<bool, kMostDevices> retained;

CUcontext current_context() { return stack.size == 0 ? nullptr : stack.contexts[stack.size - 1]; }

void push(CUcontext context) {
  device_of(context);
  if (stack.size == stack.contexts.size()) {
    violation("misuse: contexts are pushed and never popped");
    throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
  }
  stack.contexts[stack.size++] = context;
}

int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
      return config().virtual_memory ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    default:
      return 0;
  }
}

}  // namespace

void require_device(int device) {
  require(device >= 0 && device < config().device_count, CUDA_ERROR_INVALID_DEVICE);
}

int current_device() { return device_of(current_context()); }

CUcontext context_of(int device) {
  require_device(device);
  return reinterpret_cast<CUcontext>(kFirstContext + static_cast<size_t>(device) * kContextStride);
}

int device_of(CUcontext context) {
  const size_t device = (reinterpret_cast<uintptr_t>(context) - kFirstContext) / kContextStride;
  require(device < static_cast<size_t>(config().device_count), CUDA_ERROR_INVALID_CONTEXT);
  return static_cast<int>(device);
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuInit(unsigned int Flags) {
  return call("cuInit", Path::Host, [&] {
    require(Flags == 0 && config().device_count <= kMostDevices);
    require(config().device_count > 0, CUDA_ERROR_NO_DEVICE);
    start_driver();
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice dev) {
  return call("cuDeviceGetUuid", Path::Locked, [&] {
    require_device(dev);
    *uuid = {};
    std::snprintf(uuid->bytes, sizeof uuid->bytes, "fake %d", dev);
  });
}

CUresult cuDeviceCanAccessPeer(int* canAccessPeer, CUdevice dev, CUdevice peerDev) {
  return call("cuDeviceCanAccessPeer", Path::Locked, [&] {
    require_device(dev);
    require_device(peerDev);
    *canAccessPeer = are_linked(dev, peerDev) ? 1 : 0;
  });
}

CUresult cuDriverGetVersion(int* driverVersion) {
  return call("cuDriverGetVersion", Path::Host, [&] { *driverVersion = CUDA_VERSION; });
}

CUresult cuDeviceGetCount(int* count) {
  return call("cuDeviceGetCount", Path::Host, [&] { *count = config().device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call("cuDeviceGet", Path::Host, [&] {
    require_device(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  return call("cuDeviceGetName", Path::Host, [&] {
    require_device(dev);
    require(len > 0);
    std::snprintf(name, static_cast<size_t>(len), "Fake GPU %d", dev);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice dev) {
  return call("cuDeviceTotalMem", Path::Host, [&] {
    require_device(dev);
    *bytes = config().device_bytes;
  });
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice dev) {
  return call("cuDeviceGetAttribute", Path::Host, [&] {
    require_device(dev);
    *pi = attribute_value(attrib);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  return call("cuDevicePrimaryCtxRetain", Path::Locked, [&] {
    *pctx = context_of(dev);
    retained[static_cast<size_t>(dev)] = true;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned int* flags, int* active) {
  return call("cuDevicePrimaryCtxGetState", Path::Locked, [&] {
    require_device(dev);
    *flags = 0;
    *active = retained[static_cast<size_t>(dev)] ? 1 : 0;
  });
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  return call("cuCtxGetCurrent", Path::Host, [&] { *pctx = current_context(); });
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  return call("cuCtxSetCurrent", Path::Host, [&] {
    stack.size -= std::min<size_t>(stack.size, 1);
    if (ctx != nullptr) {
      push(ctx);
    }
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call("cuCtxGetDevice", Path::Host, [&] { *device = current_device(); });
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  return call("cuCtxPushCurrent", Path::Host, [&] { push(ctx); });
}

CUresult cuCtxPopCurrent(CUcontext* pctx) {
  return call("cuCtxPopCurrent", Path::Host, [&] {
    require(stack.size != 0, CUDA_ERROR_INVALID_CONTEXT);
    if (pctx != nullptr) {
      *pctx = current_context();
    }
    --stack.size;
  });
}
