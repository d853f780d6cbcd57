#include <millpond/bound_stream.h>
#include <millpond/detail/untouched_memory.h>
#include <millpond/device_info.h>
#include <millpond/pool.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cli/command_error.h"
#include "cli/replay/doubts.h"
#include "cli/replay/stream_set.h"
#include "cli/report/address_map.h"
#include "cli/report/growth.h"
#include "cli/report/report.h"
#include "core/sizes.h"
#include "formats/trace.h"

namespace millpond::cli {
namespace {

constexpr DeviceType kDevice = DeviceType::CPU;

// These are meant for the program that was traced. Here they would change the figures, touch the
// memory, or record over the input.
void forget_pool_settings() {
  for (const char* name : {"MILLPOND_DEBUG", "MILLPOND_LIMIT", "MILLPOND_RDMA", "MILLPOND_TRACE",
                           "MILLPOND_VIRTUAL_MEMORY"}) {
    unsetenv(name);  // NOLINT(concurrency-mt-unsafe)
  }
}

// Each block's offset is its address.
Picture replay_once(const formats::Trace& trace) {
  const auto streams = StreamSet::create(kDevice, trace.stream_count);
  std::vector<BoundStream> bindings;
  bindings.reserve(trace.stream_count);
  for (size_t index = 0; index < trace.stream_count; ++index) {
    bindings.push_back(require(BoundStream::bind(kDevice, streams->at(index))));
  }
  struct Slot {
    void* address = nullptr;
    size_t block = 0;
  };
  std::vector<Slot> slots(trace.slot_count);
  // Statistics visit every stream, so with very many they are taken less often.
  const size_t stats_period = 1 + trace.stream_count / 64;

  Picture picture;
  picture.blocks.reserve(trace.allocations);
  size_t live = 0;
  size_t reserved = 0;
  for (size_t step = 0; step < trace.events.size(); ++step) {
    const formats::TraceEvent& event = trace.events[step];
    Slot& slot = slots[event.slot];
    if (event.action == formats::Action::Free) {
      bindings[event.stream].deallocate(slot.address);
      picture.blocks[slot.block].end = step;
      live -= event.size;
    } else {
      const Result<void*> address = bindings[event.stream].allocate(event.size);
      if (!address.ok()) {
        throw CommandError(ExitStatus::CannotBeDone,
                           "line " + std::to_string(trace.lines[step]) +
                               ": the replay failed: " + last_error_message());
      }
      slot = {*address, picture.blocks.size()};
      Block& block = picture.blocks.emplace_back();
      block.begin = step;
      block.offset = reinterpret_cast<uintptr_t>(*address);
      block.size = event.size;
      block.line = trace.lines[step];
      block.stream = event.stream;
      live += event.size;
      if (slot.block % stats_period == 0 || live > reserved ||
          picture.blocks.size() == trace.allocations) {
        reserved = require(pool_stats(kDevice)).reserved_bytes;
      }
    }
    picture.live.push_back(live);
    picture.reserved.push_back(reserved);
  }
  return picture;
}

// An empty pool puts a small block at the very start of its home range.
size_t find_home_start() {
  require(trim(kDevice));
  const auto streams = StreamSet::create(kDevice, 1);
  BoundStream stream = require(BoundStream::bind(kDevice, streams->at(0)));
  void* const probe = require(stream.allocate(1));
  stream.deallocate(probe);
  return round_down(reinterpret_cast<uintptr_t>(probe), 2 * kMiB);
}

// The adapters try a request again after they have let go of what they can.
std::vector<Refusal> merge_retries(const std::vector<formats::TraceRefusal>& recorded,
                                   const std::vector<Block>& blocks) {
  std::vector<Refusal> refusals;
  auto after_last = blocks.end();
  for (const auto& [size, step, stack] : recorded) {
    const auto next = std::ranges::lower_bound(blocks, step, {}, &Block::begin);
    if (refusals.empty() || next != after_last || refusals.back().size != size ||
        refusals.back().stack != stack) {
      const bool was_served = next != blocks.end() && next->size == size && next->stack == stack;
      refusals.push_back({step, size, stack, was_served});
    }
    after_last = next;
  }
  return refusals;
}

void add_details(formats::TraceDetails details, Report& report) {
  report.sources = find_sources(details, report.warnings);
  Picture& picture = report.pictures.front();
  for (size_t index = 0; index < picture.blocks.size(); ++index) {
    picture.blocks[index].name = std::move(details.ids[index]);
    picture.blocks[index].tag = details.tags[index];
    picture.blocks[index].stack = details.allocation_stacks[index];
  }
  report.refusals = merge_retries(details.refusals, picture.blocks);
  // The frees that the reader added are not the program's, and are not drawn.
  const size_t steps = details.events_in_file;
  picture.live.resize(steps);
  picture.reserved.resize(steps);
  for (Block& block : picture.blocks) {
    block.end = std::min(block.end, steps);
  }
  for (size_t step = 0; step <= steps && !details.times_ns.empty(); ++step) {
    const uint64_t elapsed = details.times_ns[std::min(step, steps - 1)] - details.times_ns[0];
    picture.times.push_back(static_cast<int64_t>(std::min<uint64_t>(elapsed, INT64_MAX)));
  }
  report.tags = std::move(details.tag_names);
  for (size_t index = 0; index < details.stream_numbers.size(); ++index) {
    const std::optional<uint64_t> number = details.stream_numbers[index];
    const std::string& thread = details.stream_threads[index];
    report.streams.push_back((number ? std::to_string(*number) : "") +
                             (thread.empty() ? "" : " of thread " + thread));
  }
}

}  // namespace

Report report_trace(std::string bytes, const std::string& device) {
  formats::TraceDetails details;
  formats::Trace trace = formats::parse_trace(std::move(bytes), {device, &details});
  check_block_count(trace.allocations, "allocations");

  forget_pool_settings();
  detail::allow_untouched_memory(trace.peak_live_bytes);
  const DeviceInfo info = require(device_info(kDevice));
  Picture picture = replay_once(trace);
  picture.name = trace.device;
  if (info.virtual_memory) {
    // The home range is several times the machine's memory, and is filled from below.
    const size_t used = require(pool_stats(kDevice)).peak_reserved_bytes + kGiB / 8;
    const size_t start = find_home_start();
    fold_addresses(picture, start, start + std::max(used, info.total_bytes));
  } else {
    fold_addresses(picture, 0, SIZE_MAX);
  }

  Report report{.is_trace = true, .warnings = std::move(trace.warnings)};
  for (std::string& doubt : doubts_of_replay(info)) {
    report.warnings.push_back(std::move(doubt));
  }
  report.pictures.push_back(std::move(picture));
  add_details(std::move(details), report);
  report.growth = find_growth(report);
  return report;
}

}  // namespace millpond::cli
