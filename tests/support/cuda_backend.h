#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include "support/backend.h"

namespace millpond::test {

#define MILLPOND_TEST_DRIVER_FUNCTIONS(X)         \
  X(init, cuInit)                                 \
  X(primary_ctx_retain, cuDevicePrimaryCtxRetain) \
  X(ctx_get_current, cuCtxGetCurrent)             \
  X(ctx_set_current, cuCtxSetCurrent)             \
  X(ctx_push, cuCtxPushCurrent)                   \
  X(ctx_pop, cuCtxPopCurrent)                     \
  X(ctx_create, cuCtxCreate_v4)                   \
  X(ctx_destroy, cuCtxDestroy)                    \
  X(get_resource, cuDeviceGetDevResource)         \
  X(split_resource, cuDevSmResourceSplitByCount)  \
  X(describe_resource, cuDevResourceGenerateDesc) \
  X(green_create, cuGreenCtxCreate)               \
  X(green_destroy, cuGreenCtxDestroy)             \
  X(ctx_from_green, cuCtxFromGreenCtx)            \
  X(ctx_synchronize, cuCtxSynchronize)            \
  X(stream_create, cuStreamCreate)                \
  X(stream_destroy, cuStreamDestroy)              \
  X(stream_synchronize, cuStreamSynchronize)      \
  X(stream_wait_event, cuStreamWaitEvent)         \
  X(event_create, cuEventCreate)                  \
  X(event_record, cuEventRecord)                  \
  X(event_destroy, cuEventDestroy)                \
  X(begin_capture, cuStreamBeginCapture)          \
  X(end_capture, cuStreamEndCapture)              \
  X(graph_clone, cuGraphClone)                    \
  X(graph_instantiate, cuGraphInstantiate)        \
  X(graph_launch, cuGraphLaunch)                  \
  X(graph_destroy, cuGraphDestroy)                \
  X(graph_exec_destroy, cuGraphExecDestroy)       \
  X(mem_alloc, cuMemAlloc)                        \
  X(mem_free, cuMemFree)                          \
  X(mem_get_info, cuMemGetInfo)                   \
  X(pointer_get_attributes, cuPointerGetAttributes)

/// The driver calls that tests make themselves, found at run time so that a program loads without.
struct TestDriver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): declares a member.
#define MILLPOND_DECLARE(member, symbol) decltype(&(symbol)) member = nullptr;
  MILLPOND_TEST_DRIVER_FUNCTIONS(MILLPOND_DECLARE)
#undef MILLPOND_DECLARE

  /// Why there is no device to use, or "".
  std::string problem;
};

/// Opens and initialises the driver on the first call.
const TestDriver& cu();

/// Fails the test unless a driver or runtime call gave success.
void expect_success(int result, const char* call);

/// What the driver says is free on the current device.
size_t driver_free_bytes();

/// Streams on the first CUDA device; a subclass adds the kernels.
class CudaBackend : public Backend {
 public:
  CudaBackend();

  [[nodiscard]] Device device() const final { return DeviceType::CUDA; }
  void enter_thread() final;
  CUstream_st* create_stream() final;
  void destroy_stream(Stream stream) final;
  void order(Stream first, Stream second) final;
  void synchronize(Stream stream) final;
  void synchronize_device() final;

 private:
  CUcontext context_ = nullptr;
};

}  // namespace millpond::test

#define EXPECT_CUDA(call) ::millpond::test::expect_success(call, #call)
