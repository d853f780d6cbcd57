// The program's start and end, its calls to the library, and the invariants.

#include "model/program.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "pool/units.h"
#include "runtime/introspection.h"

namespace millpond::model {

Program::Program(fake_cuda::Fence ignored)
    : library(ignored), debug_mode_(std::getenv("MILLPOND_DEBUG") != nullptr) {}

void Program::note(const char* format, ...) {
  std::array<char, 160> line{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);
  history.append(line.data()).push_back('\n');
}

void Program::make_current(int device) const {
  if (!contexts_.empty()) {
    must(cuCtxSetCurrent(device < device_count ? contexts_[static_cast<size_t>(device)] : nullptr));
  }
}

bool Program::call(MayBlock may_block, const std::function<void()>& body) {
  make_current(current_);
  const LibraryCalls::Outcome outcome = library.call(may_block, body);
  if (outcome.faulted) {
    note("  %s failed", library.struck());
  }
  require(outcome.faulted || outcome.reports == 0, "a legal call logs nothing",
          library.last_report());
  return outcome.faulted;
}

bool Program::attempt(MayBlock may_block, const std::function<Error()>& body) {
  Error error = Error::Ok;
  const bool faulted = call(may_block, [&] { error = body(); });
  require(faulted || error == Error::Ok, "a legal call succeeds", last_error_message());
  return error == Error::Ok;
}

void Program::start() {
  call(MayBlock::No,
       [&] { device_count = std::min(most_devices, millpond::device_count(DeviceType::CUDA)); });
  for (int device = 0; device < device_count; ++device) {
    const auto start_pool = [&] { return device_info(cuda_device(device)).error(); };
    require(attempt(MayBlock::No, start_pool) || attempt(MayBlock::No, start_pool),
            "a pool that failed to start can be started again");
  }
  for (int device = 0; device < device_count; ++device) {
    must(cuDevicePrimaryCtxRetain(&contexts_.emplace_back(), device));
    add_queue(CU_STREAM_LEGACY, device, false);
    add_queue(CU_STREAM_PER_THREAD, device, true);
  }
}

void Program::check_device(int device) {
  const Result<PoolStats> stats = pool_stats(cuda_device(device));
  require(stats.ok(), "the pool gives its figures", last_error_message());
  require(validate_pool(cuda_device(device)) == Error::Ok, "the pool is valid",
          last_error_message());

  size_t least = 0;
  size_t most = 0;
  for (const BlockRef& block : blocks) {
    if (block->device == device) {
      least += block->bytes;
      most += block->bytes + std::max<size_t>(block->coarse ? pool::kCell : 255, block->bytes / 8);
    }
  }
  require(least <= stats->live_bytes && stats->live_bytes <= most, "live bytes are those in use");
  require(stats->reserved_bytes <= stats->limit_bytes, "reserved bytes are within the limit");
  require(stats->reserved_bytes == fake_cuda::physical_bytes(device),
          "reserved bytes are what the driver has given");
  require(stats->reserved_bytes ==
              stats->live_bytes + stats->cached_bytes + stats->pending_bytes + stats->graph_bytes,
          "the parts add up to the reserved bytes");
  require(
      stats->cached_bytes <= stats->reserved_bytes && stats->pending_bytes <= stats->reserved_bytes,
      "no part is more than the whole");
  require(stats->peak_reserved_bytes >= stats->reserved_bytes &&
              stats->peak_live_bytes >= stats->live_bytes,
          "no peak is below the present figure");
}

void Program::check() {
  for (const std::string& violation : fake_cuda::take_violations()) {
    throw Failure{violation};
  }
  for (const auto& capture : captures_) {
    make_current(capture->queues.front()->device);
    CUstreamCaptureStatus status{};
    must(cuStreamIsCapturing(capture->queues.front()->handle, &status));
    require(status == CU_STREAM_CAPTURE_STATUS_ACTIVE, "the pool breaks no capture");
  }
  for (int device = 0; device < device_count; ++device) {
    check_device(device);
  }
}

void Program::finish() {
  note("finish");
  if (current_tag() != nullptr) {
    toggle_tag();
  }
  while (!captures_.empty()) {
    end_capture(*captures_.back()->queues.front());
  }
  while (!graphs.empty()) {
    destroy_graph(0, false);
  }
  while (!arenas.empty()) {
    destroy_arena(0);
  }
  while (!blocks.empty()) {
    free(BlockRef(blocks.back()), nullptr);
  }
  for (size_t i = queues.size(); i-- > 0;) {
    destroy_queue(*queues[i]);
  }
  check();
  trim(0);
  library.plan({});
  check();
  for (int device = 0; device < device_count; ++device) {
    // A graph holds its memory until its last launch has run.
    fake_cuda::advance_all();
    set_limit(device, kNoLimit);
    set_current(device);
    const BlockRef last = allocate(nullptr, 1);
    require(last != nullptr, "the pool still works", last_error_message());
    free(last, nullptr);
    trim(device);
  }
  check();

  const fake_cuda::Resources left = fake_cuda::resources();
  require(left.physical_bytes == 0, "all device memory is given back");
  require(left.handles + left.mappings + left.allocations == 0, "no handle or mapping is left");
  require(left.registrations == 0, "all pinned memory is given back");
  require(left.graphs + left.user_objects == 0, "no graph or user object is left");
  require(left.streams <=
              (debug_mode_ || has_tagged_ ? contexts_.size() : 0) + (used_created_context ? 1 : 0),
          "no stream is left but that of debug mode, of sleep or of a created context");
  require(left.reservations <= contexts_.size() * (has_tagged_ ? 2 : 1),
          "each pool keeps at most one reservation");
}

}  // namespace millpond::model
