// Events, waits that answer Ctrl-C, and what the driver knows of a pointer.

#include <array>
#include <chrono>
#include <thread>

#include "bindings/arguments.h"
#include "bindings/cuda/driver.h"
#include "bindings/gil.h"

namespace millpond::python {
namespace {

using namespace std::chrono_literals;

/// A wait spins for this long, so that sleeping adds little to a short one.
constexpr auto kSpin = 2ms;
constexpr auto kNap = 50us;
constexpr auto kSignalPeriod = 20ms;

CUcontext context_of(const nb::str& device) {
  return primary_context(parse_device(device, 0).index());
}

template <typename Call>
CUresult call_in(CUcontext context, Call call) {
  const ReleasedGil released;
  const ContextScope scope(context);
  return call(driver());
}

// Polls, since the driver's own waits cannot be interrupted.
template <typename Query>
void wait_until(CUcontext context, const char* action, Query query) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const auto wait_a_period = [&](const Driver& cu) {
    const Clock::time_point end = Clock::now() + kSignalPeriod;
    CUresult result = query(cu);
    for (; result == CUDA_ERROR_NOT_READY && Clock::now() < end; result = query(cu)) {
      if (Clock::now() > start + kSpin) {
        std::this_thread::sleep_for(kNap);
      }
    }
    return result;
  };
  CUresult result = CUDA_SUCCESS;
  while ((result = call_in(context, wait_a_period)) == CUDA_ERROR_NOT_READY) {
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
  }
  check_driver(result, action);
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
  Event(const nb::str& device, uintptr_t stream) : context_(context_of(device)) {
    const auto record = [&](const Driver& cu) {
      CUresult result = cu.event_create(&event_, CU_EVENT_DISABLE_TIMING);
      if (result == CUDA_SUCCESS &&
          (result = cu.event_record(event_, to_stream(stream).handle())) != CUDA_SUCCESS) {
        cu.event_destroy(event_);
      }
      return result;
    };
    check_driver(call_in(context_, record), "recording an event on a stream of the array's device");
  }
  ~Event() { driver().event_destroy(event_); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  /// Work that has failed is over too.
  [[nodiscard]] bool is_done() const {
    const ContextScope scope(context_);
    return driver().event_query(event_) != CUDA_ERROR_NOT_READY;
  }

  void wait() const {
    wait_until(context_, "waiting for a copy",
               [&](const Driver& cu) { return cu.event_query(event_); });
  }

  void precede(const nb::str& device, uintptr_t stream) const {
    const auto order = [&](const Driver& cu) {
      return cu.stream_wait_event(to_stream(stream).handle(), event_, 0);
    };
    check_driver(call_in(context_of(device), order), "making a stream wait for another");
  }

 private:
  CUcontext context_;
  CUevent event_ = nullptr;
};

void wait_for_stream(const nb::str& device, uintptr_t handle) {
  CUstream stream = to_stream(handle).handle();
  wait_until(context_of(device), "a blocking copy", [&](const Driver& cu) {
    const CUresult result = outside_capture(cu, stream);
    return result == CUDA_SUCCESS ? cu.stream_query(stream) : result;
  });
}

void synchronize(const nb::str& device, uintptr_t stream) {
  const auto wait = [&](const Driver& cu) {
    return cu.stream_synchronize(to_stream(stream).handle());
  };
  check_driver(call_in(context_of(device), wait), "a blocking copy");
}

// None for a capturing stream, which must not be asked.
nb::object stream_id(const nb::str& device, uintptr_t handle) {
  CUstream stream = to_stream(handle).handle();
  unsigned long long id = 0;
  const CUresult result = call_in(context_of(device), [&](const Driver& cu) {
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
  return function();
}

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<Event>(module, "Event")
      .def(nb::init<const nb::str&, uintptr_t>())
      .def("is_done", &Event::is_done)
      .def("wait", &Event::wait)
      .def("precede", &Event::precede);
  module.def("wait_for_stream", wait_for_stream);
  module.def("synchronize", synchronize);
  module.def("stream_id", stream_id);
  module.def("device_of", device_of);
  module.def("call_on_device", call_on_device);
}

}  // namespace millpond::python
