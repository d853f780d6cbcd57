// Events, waits that answer Ctrl-C, and what the driver knows of a pointer.

#include <millpond/detail/order_calls.h>

#include <array>
#include <chrono>
#include <thread>

#include "bindings/arguments.h"
#include "bindings/cuda/driver.h"
#include "bindings/errors.h"
#include "bindings/gil.h"

namespace millpond::python {
namespace {

using namespace std::chrono_literals;

/// A wait spins for this long, so that sleeping adds little to a short one.
constexpr auto kSpin = 2ms;
constexpr auto kNap = 50us;
constexpr auto kSignalPeriod = 20ms;

DeviceIndex index_of(const nb::str& device) { return parse_device(device, 0).index(); }

// Also opens the driver, which takes the GIL.
CUcontext context_of(const nb::str& device, uintptr_t stream = 1) {
  const DeviceIndex index = index_of(device);
  CUcontext context =
      unwrap(without_gil([&] { return detail::context_for(index, to_stream(stream)); }));
  (void)driver();
  return context;
}

template <typename Call>
CUresult call_in(CUcontext context, Call call) {
  const ReleasedGil released;
  const ContextScope scope(context);
  return call(driver());
}

// Polls, since the driver's own waits cannot be interrupted. `is_over` runs without the GIL.
template <typename Query>
void wait_until(Query is_over) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const auto wait_a_period = [&] {
    for (const Clock::time_point end = Clock::now() + kSignalPeriod; !is_over();) {
      if (Clock::now() >= end) {
        return false;
      }
      if (Clock::now() > start + kSpin) {
        std::this_thread::sleep_for(kNap);
      }
    }
    return true;
  };
  while (!without_gil(wait_a_period)) {
    if (in_python(PyErr_CheckSignals) != 0) {
      throw nb::python_error();
    }
  }
}

// A success only if the stream can be used without touching a capture. It breaks none.
CUresult outside_capture(const Driver& cu, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cu.stream_is_capturing(stream, &status);
  return status == CU_STREAM_CAPTURE_STATUS_NONE ? result : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

/// A point on a stream.
class Event {
 public:
  Event(const nb::str& device, uintptr_t stream) {
    const DeviceIndex index = index_of(device);
    fence_ = unwrap(without_gil([&] { return detail::fence_stream(index, to_stream(stream)); }));
  }

  /// Work that has failed is over too.
  [[nodiscard]] bool is_done() const {
    const Result<bool> passed = has_passed(fence_);
    return !passed.ok() || *passed;
  }

  void wait() const {
    wait_until([&] { return is_done(); });
    check(has_passed(fence_).error());
  }

  void precede(const nb::str& device, uintptr_t stream) const {
    const DeviceIndex index = index_of(device);
    check(without_gil([&] { return queue_wait_for(fence_, index, to_stream(stream)); }));
  }

 private:
  detail::Fence fence_;
};

void order_streams(const nb::str& device, uintptr_t first, uintptr_t second) {
  const DeviceIndex index = index_of(device);
  check(without_gil(
      [&] { return detail::order_streams(index, to_stream(first), to_stream(second)); }));
}

void wait_for_stream(const nb::str& device, uintptr_t handle) {
  CUstream stream = to_stream(handle).handle();
  CUcontext context = context_of(device, handle);
  CUresult result = CUDA_SUCCESS;
  wait_until([&] {
    const ContextScope scope(context);
    result = outside_capture(driver(), stream);
    result = result == CUDA_SUCCESS ? driver().stream_query(stream) : result;
    return result != CUDA_ERROR_NOT_READY;
  });
  check_driver(result, "a blocking copy");
}

void synchronize(const nb::str& device, uintptr_t stream) {
  const auto wait = [&](const Driver& cu) {
    return cu.stream_synchronize(to_stream(stream).handle());
  };
  check_driver(call_in(context_of(device, stream), wait), "a blocking copy");
}

// None for a capturing stream, which must not be asked.
nb::object stream_id(const nb::str& device, uintptr_t handle) {
  CUstream stream = to_stream(handle).handle();
  unsigned long long id = 0;
  const CUresult result = call_in(context_of(device, handle), [&](const Driver& cu) {
    const CUresult state = outside_capture(cu, stream);
    return state == CUDA_SUCCESS ? cu.stream_get_id(stream, &id) : state;
  });
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
    return nb::none();
  }
  check_driver(result, "using the stream");
  return nb::int_(id);
}

// The GPU of device, managed or pinned memory; None for ordinary memory.
nb::object device_of(const nb::str& any_device, uintptr_t address) {
  unsigned type = 0;
  int index = -1;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, attributes.size()> values{&type, &index};
  const auto look_up = [&](const Driver& cu) {
    return cu.pointer_get_attributes(attributes.size(), attributes.data(), values.data(), address);
  };
  check_driver(call_in(context_of(any_device), look_up), "looking up a pointer");
  return type == 0 ? nb::none() : nb::object(device_name({DeviceType::CUDA, std::max(index, 0)}));
}

nb::object call_on_device(const nb::str& device, nb::handle function) {
  const ContextScope scope(context_of(device));
  return call_python(function);
}

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<Event>(module, "Event")
      .def(nb::init<const nb::str&, uintptr_t>())
      .def("is_done", &Event::is_done)
      .def("wait", &Event::wait)
      .def("precede", &Event::precede);
  module.def("order_streams", order_streams);
  module.def("wait_for_stream", wait_for_stream);
  module.def("synchronize", synchronize);
  module.def("stream_id", stream_id);
  module.def("device_of", device_of);
  module.def("call_on_device", call_on_device);
}

}  // namespace millpond::python
