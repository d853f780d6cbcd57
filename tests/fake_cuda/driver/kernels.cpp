// Modules and launches. The only kernel is the library's scatter kernel, which is played here.

#include <cstring>

#include "fake_cuda/driver/address_space.h"
#include "fake_cuda/driver/context.h"
#include "fake_cuda/driver/streams.h"

// After calls.h, which exports the declarations of cuda.h.
#include "backends/cuda/copies/scatter_kernel.h"

namespace fake_cuda {
namespace {

using millpond::cuda::kScatterKernelName;
using millpond::cuda::ScatterArguments;

/// Its handle also serves as that of its one function.
struct Module : Object {
  using Handle = void*;
  static constexpr std::string_view kKind = "loaded kernel module";
  int device = 0;
  std::string text;
};
using Modules = HandleTable<Module>;

Work scatter_work(const ScatterArguments& arguments) {
  Work work;
  for (size_t i = 0; i < arguments.count; ++i) {
    const ScatterArguments::Fragment& fragment = arguments.fragments[i];
    const Range device{as_pointer(fragment.device), fragment.size};
    const Range staged{as_pointer(arguments.staging + fragment.offset), fragment.size};
    work.reads.push_back(arguments.to_device != 0 ? staged : device);
    work.writes.push_back(arguments.to_device != 0 ? device : staged);
  }
  work.body = [from = work.reads, to = work.writes] {
    for (size_t i = 0; i < from.size(); ++i) {
      std::memcpy(as_pointer(as_address(to[i].start)), from[i].start, from[i].bytes);
    }
  };
  return work;
}

}  // namespace
}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call("cuModuleLoadData", Path::Locked, [&] {
    const int device = current_device();
    require_no_barring_capture();
    Module& loaded = Modules::create();
    loaded.device = device;
    loaded.text = static_cast<const char*>(image);
    *module = static_cast<CUmodule>(Modules::handle_of(loaded));
  });
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  return call("cuModuleGetFunction", Path::Locked, [&] {
    const Module& loaded = Modules::find(hmod);
    require(
        std::string_view(name) == kScatterKernelName && loaded.text.find(name) != std::string::npos,
        CUDA_ERROR_NOT_FOUND);
    *hfunc = static_cast<CUfunction>(Modules::handle_of(loaded));
  });
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned /*blockDimY*/, unsigned /*blockDimZ*/,
                        unsigned /*sharedMemBytes*/, CUstream hStream, void** kernelParams,
                        void** /*extra*/) {
  return call("cuLaunchKernel", Path::Locked, [&] {
    Stream& stream = find_stream(hStream);
    require(Modules::find(f).device == stream.device.get(), CUDA_ERROR_INVALID_HANDLE);
    const auto& arguments = *static_cast<const ScatterArguments*>(kernelParams[0]);
    require(gridDimX != 0 && gridDimX == arguments.count && gridDimX <= arguments.fragments.size());
    require(gridDimY == 1 && gridDimZ == 1 && blockDimX != 0 && blockDimX <= 1024);
    stream.enqueue(scatter_work(arguments));
  });
}
