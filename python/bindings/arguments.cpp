#include "bindings/arguments.h"

#include <millpond/detail/device_names.h>
#include <millpond/device_allocator_registry.h>
#include <millpond/device_memory_buffer.h>

#include "bindings/errors.h"
#include "bindings/gil.h"
#include "core/sizes.h"

namespace millpond::python {
namespace {

[[noreturn]] void wrong_value(nb::handle value, const char* what, const std::string& expected) {
  const nb::str shown = in_python([&] { return nb::repr(value); });
  raise_error(Error::InvalidArgument,
              std::string(what) + " must be " + expected + ", not " + shown.c_str());
}

[[noreturn]] void wrong_type(nb::handle value, const char* what, const char* expected) {
  PyErr_Format(PyExc_TypeError, "%s must be %s, not %s", what, expected,
               Py_TYPE(value.ptr())->tp_name);
  throw nb::python_error();
}

std::string to_text(nb::handle value) {
  const nb::str text = in_python([&] { return nb::str(value); });
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) {
    throw nb::python_error();
  }
  return {data, static_cast<size_t>(size)};
}

}  // namespace

int64_t to_integer(nb::handle value, const char* what, int64_t least, int64_t most) {
  if (PyIndex_Check(value.ptr()) == 0) {
    wrong_type(value, what, "an integer");
  }
  int overflow = 0;
  const int64_t number =
      in_python([&] { return PyLong_AsLongLongAndOverflow(value.ptr(), &overflow); });
  if (number == -1 && PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  if (overflow != 0 || number < least || number > most) {
    wrong_value(value, what, "from " + std::to_string(least) + " to " + std::to_string(most));
  }
  return number;
}

double to_real(nb::handle value, const char* what) {
  const double number = in_python([&] { return PyFloat_AsDouble(value.ptr()); });
  if (number == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    wrong_type(value, what, "a number");
  }
  return number;
}

size_t to_size(nb::handle value, const char* what) {
  if (!nb::isinstance<nb::str>(value)) {
    return static_cast<size_t>(to_integer(value, what));
  }
  const std::optional<size_t> size = parse_size(to_text(value));
  if (!size) {
    wrong_value(value, what, "a number of bytes, or a size such as '2GiB'");
  }
  return *size;
}

Device parse_device(nb::handle name, DeviceIndex unnumbered) {
  if (const std::optional<Device> device = detail::parse_device(to_text(name), unnumbered)) {
    return *device;
  }
  wrong_value(name, "a device", "'cpu', 'cuda' or such as 'cuda:1'");
}

Device to_device(nb::handle name) {
  const Device device = parse_device(name, -1);
  if (device.is_cpu()) {
    return device;
  }
  // An empty buffer takes nothing, and has its index checked and resolved.
  DeviceAllocator& allocator = allocator_for(device.type());
  return unwrap(
             without_gil([&] { return DeviceMemoryBuffer::create(0, allocator, device.index()); }))
      .device();
}

DeviceAllocator& allocator_for(DeviceType type) {
  DeviceAllocator* allocator = get_device_allocator(type);
  check(allocator != nullptr ? Error::Ok : Error::NotFound);
  return *allocator;
}

nb::str device_name(Device device) { return nb::str(detail::device_name(device).c_str()); }

}  // namespace millpond::python
