#include "bindings/errors.h"

#include "bindings/gil.h"
#include "bindings/module.h"

namespace millpond::python {

void raise_error(Error error, const std::string& message, int driver_error) {
  // A file's name need not be UTF-8, and a long message may be cut inside a character.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(
      message.data(), static_cast<Py_ssize_t>(message.size()), "backslashreplace"));
  if (text.is_valid()) {
    const nb::object errors = in_python([] { return nb::module_::import_("millpond._errors"); });
    const nb::object exception =
        call_python(nb::getattr(errors, "from_library"), to_string(error), text, driver_error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
  throw nb::python_error();
}

void check(Error error) {
  if (error != Error::Ok) {
    raise_error(error, last_error_message(), last_driver_error());
  }
}

}  // namespace millpond::python
