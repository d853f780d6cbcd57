// The allocator's copies, on addresses that `millpond._arrays` has checked and keeps valid.

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/errors.h"
#include "bindings/gil.h"
#include "bindings/tag_gate.h"

namespace millpond::python {
namespace {

void* to_pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

template <typename Call>
void on_allocator(const nb::str& name, Call call) {
  const Device device = parse_device(name, -1);
  DeviceAllocator& allocator = allocator_for(device.type());
  check(without_gil([&] { return call(allocator, device.index()); }));
}

void copy(const nb::str& device, bool uploads, uintptr_t dst, uintptr_t src, size_t size) {
  TagClaims tags;
  tags.use(dst);
  tags.use(src);
  const auto call =
      uploads ? &DeviceAllocator::copy_host_to_device : &DeviceAllocator::copy_device_to_host;
  on_allocator(device, [&](DeviceAllocator& allocator, DeviceIndex index) {
    return (allocator.*call)(to_pointer(dst), to_pointer(src), size, index);
  });
}

void copy_async(const nb::str& device, bool uploads, uintptr_t dst, uintptr_t src, size_t size,
                uintptr_t stream) {
  // Once it is queued, a sleep waits for it as for all work on the device.
  TagClaims tags;
  tags.use(dst);
  tags.use(src);
  const auto call = uploads ? &DeviceAllocator::copy_host_to_device_async
                            : &DeviceAllocator::copy_device_to_host_async;
  on_allocator(device, [&](DeviceAllocator& allocator, DeviceIndex index) {
    return (allocator.*call)(to_pointer(dst), to_pointer(src), size, index, to_stream(stream));
  });
}

void copy_batch(const nb::str& device, bool uploads,
                const std::vector<std::tuple<uintptr_t, uintptr_t, size_t>>& items) {
  std::vector<Copy> copies;
  copies.reserve(items.size());
  TagClaims tags;
  for (const auto& [dst, src, size] : items) {
    tags.use(dst);
    tags.use(src);
    copies.push_back({to_pointer(dst), to_pointer(src), size});
  }
  const auto call = uploads ? &DeviceAllocator::copy_host_to_device_batch
                            : &DeviceAllocator::copy_device_to_host_batch;
  on_allocator(device, [&](DeviceAllocator& allocator, DeviceIndex index) {
    return (allocator.*call)(copies, index);
  });
}

void copy_files(const nb::str& device,
                const std::vector<std::tuple<uintptr_t, nb::bytes, uint64_t, size_t>>& items) {
  std::vector<FileCopy> copies;
  copies.reserve(items.size());
  TagClaims tags;
  for (const auto& [dst, path, offset, size] : items) {
    tags.use(dst);
    copies.push_back({to_pointer(dst), path.c_str(), offset, size});
  }
  on_allocator(device, [&](DeviceAllocator& allocator, DeviceIndex index) {
    return allocator.copy_file_to_device_batch(copies, index);
  });
}

uintptr_t address_of(nb::handle view) {
  if (PyMemoryView_Check(view.ptr()) == 0) {
    throw nb::type_error("expected a memoryview");
  }
  return reinterpret_cast<uintptr_t>(PyMemoryView_GET_BUFFER(view.ptr())->buf);
}

}  // namespace

void bind_copies(nb::module_& module) {
  module.def("copy", copy);
  module.def("copy_async", copy_async);
  module.def("copy_batch", copy_batch);
  module.def("copy_files", copy_files);
  module.def("address_of", address_of);
}

}  // namespace millpond::python
