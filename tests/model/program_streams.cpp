// Streams, their bindings, and the program's own waits.

#include <algorithm>
#include <exception>
#include <thread>

#include "model/program.h"

namespace millpond::model {
namespace {

bool is_default(const Queue& queue) {
  return queue.handle == CU_STREAM_LEGACY || queue.handle == CU_STREAM_PER_THREAD;
}

}  // namespace

Queue& Program::add_queue(CUstream handle, int device, bool blocking) {
  return *queues.emplace_back(
      std::make_unique<Queue>(Queue{++serials_, handle, device, blocking, {}, nullptr}));
}

bool Program::usable(const Queue& queue) const {
  return queue.handle != CU_STREAM_LEGACY ||
         std::none_of(queues.begin(), queues.end(), [&](const auto& other) {
           return other->capture != nullptr && other->blocking && other->device == queue.device;
         });
}

Use Program::mark(const Queue& queue) {
  make_current(queue.device);
  CUevent event = nullptr;
  must(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  must(cuEventRecord(event, queue.handle));
  return {queue.serial, {event, cuEventDestroy}};
}

void Program::wait_for(const std::vector<Use>& uses, const Queue& queue) {
  make_current(queue.device);
  for (const Use& use : uses) {
    if (use.serial != queue.serial) {
      must(cuStreamWaitEvent(queue.handle, use.event.get(), 0));
    }
  }
}

void Program::wait_on_host(const Use& use) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  must(cuThreadExchangeStreamCaptureMode(&mode));
  must(cuEventSynchronize(use.event.get()));
  must(cuThreadExchangeStreamCaptureMode(&mode));
}

Queue& Program::create_queue(int device, bool blocking) {
  make_current(device);
  CUstream handle = nullptr;
  must(cuStreamCreate(&handle, blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING));
  Queue& queue = add_queue(handle, device, blocking);
  note("s%zu = %s stream %p on device %d", queue.serial, blocking ? "blocking" : "non-blocking",
       static_cast<void*>(handle), device);
  return queue;
}

void Program::destroy_queue(Queue& queue) {
  if (!usable(queue)) {
    return;
  }
  while (!queue.bindings.empty()) {
    unbind(queue);
  }
  if (is_default(queue) || (queue.capture != nullptr && queue.capture->queues.front() == &queue)) {
    return;
  }
  if (queue.capture != nullptr) {
    order(queue, *queue.capture->queues.front());
    std::erase(queue.capture->queues, &queue);
  }
  note("destroy s%zu", queue.serial);
  must(cuStreamDestroy(queue.handle));
  std::erase_if(queues, [&](const auto& other) { return other.get() == &queue; });
}

void Program::bind(Queue& queue) {
  if (!usable(queue)) {
    return;
  }
  note("bind s%zu", queue.serial);
  Result<BoundStream> bound = Error::Internal;
  const bool faulted = call(
      MayBlock::No, [&] { bound = BoundStream::bind(cuda_device(queue.device), queue.handle); });
  const bool possible = queue.capture == nullptr && queue.handle != CU_STREAM_PER_THREAD;
  require(bound.ok() == possible || (faulted && !bound.ok()), "just the right streams can be bound",
          last_error_message());
  if (bound.ok()) {
    queue.bindings.push_back(*std::move(bound));
  }
}

void Program::unbind(Queue& queue) {
  if (!queue.bindings.empty() && usable(queue)) {
    note("unbind s%zu", queue.serial);
    call(MayBlock::No, [&] { queue.bindings.pop_back(); });
  }
}

void Program::synchronize(Queue& queue) {
  if (queue.capture == nullptr && usable(queue)) {
    note("synchronize s%zu", queue.serial);
    wait_on_host(mark(queue));
  }
}

void Program::advance(Queue& queue, size_t steps) {
  note("advance s%zu by %zu", queue.serial, steps);
  make_current(queue.device);
  fake_cuda::advance(queue.handle, steps);
}

void Program::on_new_thread(int device, const std::function<void(Queue&)>& actions) {
  Queue queue{++serials_, CU_STREAM_PER_THREAD, device, true, {}, nullptr};
  note("s%zu = the default stream of a new thread, on device %d", queue.serial, device);
  std::exception_ptr failure;
  std::thread([&] {
    try {
      actions(queue);
    } catch (const Failure&) {
      failure = std::current_exception();
    }
  }).join();
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace millpond::model
