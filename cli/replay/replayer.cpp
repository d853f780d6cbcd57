#include "cli/replay/replayer.h"

#include <millpond/bound_stream.h>
#include <millpond/log.h>
#include <millpond/pool.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/command_error.h"
#include "cli/replay/block_marks.h"
#include "cli/replay/stream_set.h"
#include "core/sizes.h"

namespace millpond::cli {
namespace {

constexpr size_t kWarmPasses = 5;

// A free has no result, so its failure would otherwise leave the exit status at 0.
class LoggedFailure {
 public:
  LoggedFailure() { set_log_handler(keep_first, &message_); }
  ~LoggedFailure() { set_log_handler(nullptr); }
  LoggedFailure(const LoggedFailure&) = delete;
  LoggedFailure& operator=(const LoggedFailure&) = delete;

  void throw_if_any() const {
    if (!message_.empty()) {
      throw CommandError(ExitStatus::CannotBeDone, message_);
    }
  }

 private:
  static void keep_first(Error /*error*/, const char* message, void* context) {
    if (auto& first = *static_cast<std::string*>(context); first.empty()) {
      first = message;
    }
  }

  std::string message_;
};

class Replayer {
 public:
  Replayer(const formats::Trace& trace, Device device, bool verify)
      : trace_(trace),
        streams_(StreamSet::create(device, trace.stream_count)),
        slots_(trace.slot_count) {
    for (size_t i = 0; i < trace.stream_count; ++i) {
      bindings_.push_back(require(BoundStream::bind(device, streams_->at(i))));
    }
    if (verify) {
      marks_.emplace(trace, device);
    }
  }

  // Blocks are live here only if a pass failed.
  ~Replayer() {
    for (const Slot& slot : slots_) {
      bindings_[slot.stream].deallocate(slot.block);
    }
  }

  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;

  /// Returns its seconds.
  template <bool kVerify>
  double run_pass() {
    const auto start = std::chrono::steady_clock::now();
    run_events<kVerify>();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    streams_->synchronize();
    logged_failure_.throw_if_any();
    if constexpr (kVerify) {
      marks_->finish_pass();
    }
    return elapsed.count();
  }

 private:
  struct Slot {
    void* block = nullptr;
    uint16_t stream = 0;
  };

  template <bool kVerify>
  void run_events() {
    // In locals, or each call into the library would force them to be loaded again.
    Slot* const slots = slots_.data();
    BoundStream* const bindings = bindings_.data();
    for (const formats::TraceEvent& event : trace_.events) {
      Slot& slot = slots[event.slot];
      if (event.action == formats::Action::Allocate) {
        const Result<void*> block = bindings[event.stream].allocate(event.size);
        if (!block.ok()) [[unlikely]] {
          throw_failed_allocation(event);
        }
        slot = {*block, event.stream};
        if constexpr (kVerify) {
          marks_->write(index_of(event), slot.block, streams_->at(event.stream));
        }
      } else {
        if (slot.stream != event.stream) [[unlikely]] {
          streams_->order(slot.stream, event.stream);
        }
        if constexpr (kVerify) {
          marks_->read_back(index_of(event), slot.block, streams_->at(event.stream));
        }
        bindings[event.stream].deallocate(std::exchange(slot.block, nullptr));
      }
    }
  }

  [[nodiscard]] size_t index_of(const formats::TraceEvent& event) const {
    return static_cast<size_t>(&event - trace_.events.data());
  }

  [[noreturn]] void throw_failed_allocation(const formats::TraceEvent& event) const {
    throw CommandError(ExitStatus::CannotBeDone,
                       "line " + std::to_string(trace_.lines[index_of(event)]) +
                           ": the trace does not fit; its peak of live bytes is " +
                           exact_size(trace_.peak_live_bytes) + ". " + last_error_message());
  }

  const formats::Trace& trace_;
  // The streams outlive their bindings, and go idle before the marks are freed.
  std::optional<BlockMarks> marks_;
  std::unique_ptr<StreamSet> streams_;
  std::vector<BoundStream> bindings_;
  std::vector<Slot> slots_;
  LoggedFailure logged_failure_;
};

}  // namespace

ReplayCosts replay(const formats::Trace& trace, Device device, bool verify) {
  PoolStats stats = require(pool_stats(device));
  Replayer replayer(trace, device, verify);
  ReplayCosts costs;
  const auto run_pass = [&](bool verifies) {
    const double seconds = verifies ? replayer.run_pass<true>() : replayer.run_pass<false>();
    const PoolStats before = std::exchange(stats, require(pool_stats(device)));
    costs.memory_calls.push_back(stats.memory_calls - before.memory_calls);
    costs.fence_calls.push_back(stats.fence_calls - before.fence_calls);
    return seconds;
  };
  costs.cold_seconds = run_pass(verify);
  if (verify) {
    run_pass(true);  // A warm pool takes other paths than a cold one.
  }
  std::array<double, kWarmPasses> warm_seconds{};
  for (double& seconds : warm_seconds) {
    seconds = run_pass(false);
  }
  std::sort(warm_seconds.begin(), warm_seconds.end());
  costs.warm_seconds = warm_seconds[kWarmPasses / 2];
  return costs;
}

}  // namespace millpond::cli
