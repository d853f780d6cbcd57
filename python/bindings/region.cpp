#include "bindings/region.h"

#include <millpond/device_memory_buffer.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "bindings/arguments.h"
#include "bindings/errors.h"
#include "bindings/gil.h"
#include "bindings/tag_gate.h"

namespace millpond::python {
namespace {

static_assert(std::is_same_v<Py_ssize_t, int64_t>, "both protocols point at one shape");

Region allocate(const nb::str& name, size_t size, size_t alignment) {
  const Device device = to_device(name);
  const auto buffer = std::make_shared<DeviceMemoryBuffer>(unwrap(without_gil(
      [&] { return DeviceMemoryBuffer::create(size, device.type(), device.index(), alignment); })));
  return Region::of_bytes(buffer, buffer->data(), size, device);
}

Region allocate_host(const nb::str& name, size_t size, size_t alignment) {
  DeviceAllocator* allocator = &allocator_for(to_device(name).type());
  void* data = unwrap(without_gil([&] { return allocator->allocate_host(size, alignment); }));
  const auto release = [allocator](void* block) {
    without_gil_if_held([&] { allocator->deallocate_host(block); });
  };
  return Region::of_bytes({data, release}, data, size, DeviceType::CPU);
}

// The caller has checked that the array lies within `whole`.
Region view(const Region& whole, size_t offset, uint8_t code, uint8_t bits, uint16_t lanes,
            const char* format, const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size());
  int64_t size = bits * lanes / 8;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = size;
    size *= shape[axis];
  }
  return {whole.owner,
          static_cast<char*>(whole.data) + offset,
          static_cast<size_t>(size),
          whole.device,
          {code, bits, lanes},
          format,
          shape,
          strides,
          whole.read_only};
}

// The exporter's `_host_region()` gives a region that lives as long as the exporter does.
int get_buffer(PyObject* exporter, Py_buffer* buffer, int flags) {
  buffer->obj = nullptr;
  const nb::object given = nb::steal(PyObject_CallMethod(exporter, "_host_region", nullptr));
  if (!given.is_valid()) {
    return -1;
  }
  Region& region = *nb::inst_ptr<Region>(given);
  // Last, with no Python code after it: `bytes` then holds the GIL until it has copied.
  try {
    require_awake(region.data);
  } catch (nb::python_error& error) {
    error.restore();
    return -1;
  }
  const bool wants_format = (flags & PyBUF_FORMAT) != 0;
  if (wants_format && region.format.empty()) {
    PyErr_SetString(PyExc_BufferError, "the buffer protocol lacks this dtype; use DLPack");
    return -1;
  }
  if ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS && region.shape.size() > 1) {
    PyErr_SetString(PyExc_BufferError, "the view is in C order");
    return -1;
  }
  if (PyBuffer_FillInfo(buffer, exporter, region.data, static_cast<Py_ssize_t>(region.size),
                        region.read_only ? 1 : 0, flags) != 0) {
    return -1;
  }
  if ((flags & PyBUF_ND) != 0) {
    buffer->itemsize = region.dtype.bits * region.dtype.lanes / 8;
    buffer->format = wants_format ? region.format.data() : nullptr;
    buffer->ndim = static_cast<int>(region.shape.size());
    buffer->shape = region.shape.data();
    buffer->strides = (flags & PyBUF_STRIDES) == PyBUF_STRIDES ? region.strides.data() : nullptr;
  }
  return 0;
}

// Before Python 3.12, a class has the buffer protocol only through a base that is written in C.
nb::object make_exporter_base() {
  std::array slots{PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                   PyType_Slot{}};
  PyType_Spec spec{"millpond._core.BufferExporter", sizeof(PyObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  nb::object type = nb::steal(PyType_FromSpec(&spec));
  if (!type.is_valid()) {
    throw nb::python_error();
  }
  return type;
}

}  // namespace

Region Region::of_bytes(std::shared_ptr<const void> owner, void* data, size_t size, Device device) {
  return {std::move(owner),
          data,
          size,
          device,
          nb::dtype<uint8_t>(),
          "B",
          {static_cast<int64_t>(size)},
          {1}};
}

void bind_region(nb::module_& module) {
  nb::class_<Region>(module, "Region")
      .def_prop_ro("data",
                   [](const Region& self) { return reinterpret_cast<uintptr_t>(self.data); })
      .def_ro("size", &Region::size)
      .def_ro("read_only", &Region::read_only)
      .def_ro("shape", &Region::shape)
      .def_prop_ro("device", [](const Region& self) { return device_name(self.device); })
      .def("require_awake", [](const Region& self) { require_awake(self.data); })
      .def("view", view);
  module.attr("BufferExporter") = make_exporter_base();
  module.def("allocate", allocate);
  module.def("allocate_host", allocate_host);
}

}  // namespace millpond::python
