#include "captures.h"

#include <algorithm>

namespace millpond::torch {

Captures::Position Captures::find(c10::DeviceIndex device, c10::MempoolId_t pool) {
  return std::find_if(captures_.begin(), captures_.end(), [&](const Capture& each) {
    return each.stream.device_index() == device && each.pool == pool;
  });
}

Captures::Position Captures::forget(Position capture) {
  streams_.end_capture();
  any_ = captures_.size() > 1;
  ++era_;
  return captures_.erase(capture);
}

void Captures::route_begins(c10::DeviceIndex device, c10::MempoolId_t pool,
                            const std::function<bool(cudaStream_t)>& filter) {
  forget_failed(true);
  const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream(device);
  const Locked guard(mutex_);
  const bool goes_on = find(device, pool) != captures_.end() && is_capturing(current);
  // A capture's filter passes no stream until the capture has begun, which comes after this call.
  if (!goes_on && !filter(current.stream())) {
    captures_.reserve(captures_.size() + 1);
    check(detail::prepare_for_capture(device));
    streams_.begin_capture();
    captures_.insert(captures_.begin(), {.stream = current, .pool = pool});
    any_ = true;
  }
}

void Captures::route_ends(c10::DeviceIndex device, c10::MempoolId_t pool) {
  const Locked guard(mutex_);
  if (const auto capture = find(device, pool); capture != captures_.end()) {
    capture->was_seen = is_capturing(is_known_to_be_alive(capture->stream)
                                         ? capture->stream
                                         : c10::cuda::getCurrentCUDAStream(device));
    if (!capture->was_seen) {
      forget(capture);
    }
  }
}

void Captures::capture_has_begun(c10::DeviceIndex device) {
  const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream(device);
  const Locked guard(mutex_);
  if (!is_capturing(current)) {
    return;
  }
  auto capture = std::ranges::find(captures_, current, &Capture::stream);
  if (capture == captures_.end()) {
    capture = captures_.insert(captures_.end(), {.stream = current});
    streams_.begin_capture();
    any_ = true;
  }
  capture->was_seen = true;
}

void Captures::forget_failed(bool is_between_captures) {
  const auto has_ended = [&](Capture& capture) {
    if (!is_known_to_be_alive(capture.stream)) {
      return false;
    }
    if (is_capturing(capture.stream)) {
      capture.was_seen = true;
      return false;
    }
    return capture.was_seen ||
           (is_between_captures && capture.thread == std::this_thread::get_id());
  };
  const Locked guard(mutex_);
  for (auto capture = captures_.begin(); capture != captures_.end();) {
    capture = has_ended(*capture) ? forget(capture) : std::next(capture);
  }
}

}  // namespace millpond::torch
