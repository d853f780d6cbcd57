#include "fake_cuda/driver/context.h"
#include "fake_cuda/driver/streams.h"

namespace fake_cuda {
namespace {

struct Event : Object {
  using Handle = CUevent;
  static constexpr std::string_view kKind = "event";

  enum class State : uint8_t { Fresh, Recorded, Captured };

  /// A green context's events are its primary one's.
  Relaxed<const Context*> context;
  Relaxed<uint64_t> context_id;
  Relaxed<State> state;

  // Under the lock. The state says which one counts.
  Marker marker;
  CapturePlace captured;
};
using Events = HandleTable<Event>;

Event& find_event(CUevent handle) {
  Event& event = Events::find(handle);
  if (event.context.get()->id.get() != event.context_id.get()) {
    violation("bad handle: the context of event %p has been destroyed", static_cast<void*>(handle));
    throw Refusal{CUDA_ERROR_CONTEXT_IS_DESTROYED};
  }
  return event;
}

Event& find_event_in(const Context& context, CUevent handle) {
  Event& event = find_event(handle);
  require(event.context.get() == &context.root(), CUDA_ERROR_INVALID_HANDLE);
  return event;
}

/// What a query or a host wait is about; null if that has no need of checking.
const Marker* marker_for_host(CUevent handle, Fence fence) {
  Event& event = find_event(handle);
  if (event.state.get() == Event::State::Captured) {
    const Lock lock;
    event.captured.capture->invalidate(CUDA_ERROR_CAPTURED_EVENT);
  }
  if (!Lock::held()) {
    return nullptr;
  }
  require_no_barring_capture();
  return ignored(fence) ? nullptr : &event.marker;
}

}  // namespace
}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuEventCreate(CUevent* phEvent, unsigned int /*Flags*/) {
  return call("cuEventCreate", Path::Locked, [&] {
    const Context& context = current_context().root();
    Event& event = Events::create();
    event.context.set(&context);
    event.context_id.set(context.id.get());
    event.state.set(Event::State::Fresh);
    *phEvent = Events::handle_of(event);
    ++live().events;
  });
}

CUresult cuEventDestroy(CUevent hEvent) {
  return call("cuEventDestroy", Path::Locked, [&] {
    Event& event = find_event(hEvent);
    event.marker = {};
    event.captured = {};
    Events::destroy(event);
    --live().events;
  });
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  return call("cuEventRecord", Path::Hot, [&] {
    Stream& stream = find_stream(hStream);
    Event& event = find_event_in(*stream.context.get(), hEvent);
    if (Lock::held() && stream.captured.capture != nullptr) {
      stream.captured.capture->require_valid();
      event.captured = stream.captured;
      event.state.set(Event::State::Captured);
      return;
    }
    if (Lock::held()) {
      stream.order_against_legacy();
      event.marker = stream.tail;
    }
    event.state.set(Event::State::Recorded);
  });
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent) {
  return call("cuCtxRecordEvent", Path::Hot, [&] {
    Event& event = find_event_in(find_context(hCtx), hEvent);
    if (Lock::held()) {
      const Marker marker = all_work(find_context(hCtx));
      event.marker = ignored(Fence::ContextEvent) ? Marker{} : marker;
    }
    event.state.set(Event::State::Recorded);
  });
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags) {
  return call("cuStreamWaitEvent", Path::Hot, [&] {
    require(Flags == 0, CUDA_ERROR_NOT_SUPPORTED);
    Stream& stream = find_stream(hStream);
    const Event& event = find_event(hEvent);
    if (event.state.get() == Event::State::Captured) {
      const Lock lock;
      wait_in_capture(stream, event.captured);
      return;
    }
    if (!Lock::held() || event.state.get() == Event::State::Fresh) {
      return;
    }
    if (stream.captured.capture != nullptr) {
      stream.captured.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    }
    stream.order_against_legacy();
    if (!ignored(Fence::StreamWait)) {
      stream.tail.join(event.marker);
    }
  });
}

CUresult cuEventQuery(CUevent hEvent) {
  bool complete = true;
  const CUresult result = call("cuEventQuery", Path::Hot, [&] {
    const Marker* marker = marker_for_host(hEvent, Fence::EventQuery);
    complete = marker == nullptr || marker->query();
  });
  return complete ? result : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent) {
  return call("cuEventSynchronize", Path::Hot, [&] {
    if (const Marker* marker = marker_for_host(hEvent, Fence::EventSynchronize)) {
      marker->wait();
    }
  });
}
