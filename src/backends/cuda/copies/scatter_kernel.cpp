#include "backends/cuda/copies/scatter_kernel.h"

#include "core/failure.h"

namespace millpond::cuda {
namespace {

constexpr unsigned kThreads = 256;

// PTX, so that building needs no CUDA compiler and every GPU can run it. A fragment's two ends have
// the same remainder by 16. Its threads copy the bytes up to the first multiple of 16 and those
// past the last, one each, and the body between in 16-byte words. Loads are volatile, as the
// staging memory changes between launches.
constexpr const char* kSource = R"(
.version 7.0
.target sm_52
.address_size 64

.visible .entry millpond_scatter(.param .align 8 .b8 arguments[4096])
{
  .reg .pred %to_device, %skip;
  .reg .u32 %word, %thread, %stride, %size, %head, %body_end, %at, %byte, %w<4>;
  .reg .u64 %fragment, %device, %staged, %from, %to, %wide, %source, %target;

  mov.u32 %thread, %tid.x;
  mov.u32 %stride, %ntid.x;
  shl.b32 %stride, %stride, 4;
  mov.u32 %word, %ctaid.x;
  mov.u64 %fragment, arguments;
  mad.wide.u32 %fragment, %word, 16, %fragment;
  ld.param.u64 %device, [%fragment+16];
  ld.param.u32 %word, [%fragment+24];
  ld.param.u32 %size, [%fragment+28];
  ld.param.u64 %staged, [arguments];
  cvt.u64.u32 %wide, %word;
  add.u64 %staged, %staged, %wide;
  ld.param.u32 %word, [arguments+8];
  setp.ne.u32 %to_device, %word, 0;
  selp.u64 %from, %staged, %device, %to_device;
  selp.u64 %to, %device, %staged, %to_device;

  cvt.u32.u64 %head, %device;
  sub.u32 %head, 0, %head;
  and.b32 %head, %head, 15;
  min.u32 %head, %head, %size;
  sub.u32 %body_end, %size, %head;
  and.b32 %body_end, %body_end, 0xFFFFFFF0;
  add.u32 %body_end, %body_end, %head;

  sub.u32 %at, %thread, %head;
  add.u32 %at, %at, %body_end;
  setp.lt.u32 %skip, %thread, %head;
  selp.u32 %at, %thread, %at, %skip;
  setp.ge.u32 %skip, %at, %size;
  @%skip bra BODY;
  cvt.u64.u32 %wide, %at;
  add.u64 %source, %from, %wide;
  add.u64 %target, %to, %wide;
  ld.volatile.global.u8 %byte, [%source];
  st.global.u8 [%target], %byte;

BODY:
  mad.lo.u32 %at, %thread, 16, %head;
NEXT:
  setp.ge.u32 %skip, %at, %body_end;
  @%skip ret;
  cvt.u64.u32 %wide, %at;
  add.u64 %source, %from, %wide;
  add.u64 %target, %to, %wide;
  ld.volatile.global.v4.u32 {%w0, %w1, %w2, %w3}, [%source];
  st.global.v4.u32 [%target], {%w0, %w1, %w2, %w3};
  add.u32 %at, %at, %stride;
  bra NEXT;
}
)";

}  // namespace

Result<CUfunction> load_scatter_kernel() {
  CUmodule loaded = nullptr;
  CUfunction kernel = nullptr;
  MILLPOND_TRY(check(driver().module_load_data(&loaded, kSource), "cuModuleLoadData"));
  MILLPOND_TRY(check(driver().module_get_function(&kernel, loaded, kScatterKernelName),
                     "cuModuleGetFunction"));
  return kernel;
}

Error launch_scatter_kernel(CUfunction kernel, const ScatterArguments& arguments, CUstream stream) {
  // The driver only reads it.
  void* parameter = const_cast<ScatterArguments*>(&arguments);
  return check(driver().launch_kernel(kernel, arguments.count, 1, 1, kThreads, 1, 1, 0, stream,
                                      &parameter, nullptr),
               "cuLaunchKernel");
}

}  // namespace millpond::cuda
