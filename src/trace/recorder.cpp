// Callers only add to a list. A thread of its own swaps that for an empty one, and writes it out.

#include "trace/recorder.h"

#include <millpond/trace.h>

#include <chrono>
#include <cstdlib>

#include "core/environment.h"
#include "core/failure.h"
#include "core/locks.h"
#include "core/quiet_thread.h"
#include "trace/clock.h"
#include "trace/native_frames.h"
#include "trace/trace_file.h"

namespace millpond {
namespace trace {

alignas(64) constinit std::atomic<bool> detail::is_on{false};

namespace {

constexpr size_t kListSize = 1 << 14;
constexpr std::chrono::milliseconds kLongestDelay{50};

constinit std::atomic<millpond::detail::FrameReader> interpreters_reader{nullptr};

// The list's lines were last read on the writer's core, and the next lock would wait for each.
void prefetch_for_writing(const void* address) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

std::string with_process_id(std::string path) {
  for (size_t at = path.find("%p"); at != std::string::npos; at = path.find("%p", at)) {
    path.replace(at, 2, std::to_string(getpid()));
  }
  return path;
}

Error append(TraceFile& file, const std::vector<Event>& events) {
  return catch_host_exhaustion([&] { return file.append(events); });
}

/// Never destroyed, as any thread may record until the process ends.
class Recorder {
 public:
  Error start(const std::string& path, bool with_stacks) {
    const Locked locked(mutex_);
    return start_locked(path, with_stacks);
  }

  // Only a path that is wrong is the caller's failure. Any other ends the recording alone.
  Error start_once(const std::string& path, bool with_stacks) {
    Error error = Error::Ok;
    {
      const Locked locked(mutex_);
      error = has_started_ ? Error::Ok : start_locked(path, with_stacks);
      // A path through another process is gone when that process ends.
      if (error == Error::InvalidArgument && !path.starts_with("/proc/")) {
        return error;
      }
      // The processes of one job share their environment.
      error = error == Error::InvalidState ? start_locked(path + ".%p", with_stacks) : error;
      has_started_ = true;
    }
    report(error);
    return Error::Ok;
  }

  Error stop() {
    const Locked locked(mutex_);
    if (file_ == nullptr) {
      return fail(Error::InvalidState, "no trace is being recorded");
    }
    detail::is_on = false;
    (void)write_out();
    descriptor_ = -1;
    const std::unique_ptr<TraceFile> file = std::move(file_);
    return has_failed_ ? fail(Error::Internal, "the trace is incomplete: %s", failure_.data())
                       : file->finish();
  }

  void add(Event& event) {
    if (with_stacks_.load(std::memory_order_relaxed) && event.size != 0) {
      event.stack = capture_stack();
    }
    size_t count = try_add(event);
    while (count == 0)
      [[unlikely]] {
        flush();
        count = try_add(event);
      }
    if (count == kListSize / 2) [[unlikely]] {
      has_work_.notify_one();
    }
  }

  void flush() {
    Error error = Error::Ok;
    {
      const Locked locked(mutex_);
      error = write_out();
    }
    report(error);
  }

  /// In a forked child, where the locks may be held for good.
  void abandon() const {
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
  }

 private:
  // With no memory for the stack, the event goes without.
  [[gnu::noinline]] StackId capture_stack() {
    try {
      std::array<FrameId, kMostFrames> frames;
      const millpond::detail::FrameReader reader = interpreters_reader.load();
      size_t count = reader != nullptr ? reader(frames) : 0;
      count = count != 0 ? count : native_frames_.read(frames);
      return count != 0 ? StackTable::instance().add_stack({frames.data(), count}) : 0;
    } catch (const std::bad_alloc&) {
      return 0;
    }
  }

  // The length of the list with the event, or 0 if it was full.
  size_t try_add(Event& event) {
    const Locked locked(list_lock_);
    if (filling_.size() == kListSize) [[unlikely]] {
      return 0;
    }
    event.time = Clock::ticks();
    filling_.push_back(event);
    prefetch_for_writing(filling_.data() + std::min(filling_.size() + 8, kListSize));
    return filling_.size();
  }

  Error start_locked(const std::string& path, bool with_stacks) MILLPOND_REQUIRES(mutex_) {
    if (file_ != nullptr) {
      return fail(Error::InvalidState, "a trace is already being recorded");
    }
    if (pthread_t thread{};
        !has_thread_ && !start_quiet_thread(thread, "millpond-trace", serve, this)) {
      return fail(Error::Internal, "cannot start the thread that writes a trace");
    }
    has_thread_ = true;
    Result<std::unique_ptr<TraceFile>> file =
        TraceFile::create(with_process_id(path), Clock::now_ns(), with_stacks);
    MILLPOND_TRY(file.error());
    // Drops what a thread added after the last stop.
    (void)write_out();
    file_ = std::move(*file);
    descriptor_ = file_->descriptor();
    has_failed_ = false;
    with_stacks_ = with_stacks;
    has_started_ = detail::is_on = true;
    has_work_.notify_one();
    return Error::Ok;
  }

  // The first failure ends the recording, and is returned.
  Error write_out() MILLPOND_REQUIRES(mutex_) {
    writing_.clear();
    {
      const Locked locked(list_lock_);
      filling_.swap(writing_);
    }
    clock_.convert(writing_, {});
    if (file_ == nullptr || has_failed_) {
      return Error::Ok;
    }
    const Error error = append(*file_, writing_);
    if (error != Error::Ok) {
      detail::is_on = false;
      has_failed_ = true;
      std::snprintf(failure_.data(), failure_.size(), "%s", last_error_message());
    }
    return error;
  }

  void wait_for_work() {
    const Locked locked(mutex_);
    has_work_.wait(mutex_, is_on);
    if (writing_.size() < kListSize / 2) {
      has_work_.wait_for(mutex_, kLongestDelay);
    }
  }

  static void* serve(void* self) {
    for (auto& recorder = *static_cast<Recorder*>(self);; recorder.flush()) {
      recorder.wait_for_work();
    }
  }

  static std::vector<Event> empty_list() {
    std::vector<Event> list;
    list.reserve(kListSize);
    return list;
  }

  std::atomic<bool> with_stacks_{false};
  alignas(64) NativeFrames native_frames_;

  alignas(64) SpinLock list_lock_{LockRank::kLastSpinLock};
  std::vector<Event> filling_ MILLPOND_GUARDED_BY(list_lock_) = empty_list();

  alignas(64) Mutex mutex_{LockRank::kLastMutex};
  Condition has_work_;
  std::vector<Event> writing_ MILLPOND_GUARDED_BY(mutex_) = empty_list();
  Clock clock_ MILLPOND_GUARDED_BY(mutex_);
  std::unique_ptr<TraceFile> file_ MILLPOND_GUARDED_BY(mutex_);
  std::atomic<int> descriptor_{-1};
  std::array<char, 512> failure_ MILLPOND_GUARDED_BY(mutex_){};
  bool has_failed_ MILLPOND_GUARDED_BY(mutex_) = false;
  bool has_thread_ MILLPOND_GUARDED_BY(mutex_) = false;
  bool has_started_ MILLPOND_GUARDED_BY(mutex_) = false;
};

constinit std::atomic<Recorder*> the_recorder{nullptr};

Recorder& recorder() {
  Recorder* known = the_recorder.load();
  if (known == nullptr) {
    auto fresh = std::make_unique<Recorder>();
    known = the_recorder.compare_exchange_strong(known, fresh.get()) ? fresh.release() : known;
  }
  return *known;
}

Error start_recording(const char* path, bool with_stacks) {
  return path == nullptr
             ? fail(Error::InvalidArgument, "the path of a trace is null")
             : catch_host_exhaustion([&] { return recorder().start(path, with_stacks); });
}

// The file and the thread are the parent's.
void forget_in_child() {
  detail::is_on = false;
  if (const Recorder* parents = the_recorder.exchange(nullptr)) {
    parents->abandon();
  }
}

[[gnu::constructor]] void survive_fork() { pthread_atfork(nullptr, nullptr, forget_in_child); }

// Runs after the program's static objects have been destroyed.
[[gnu::destructor]] void finish_at_exit() { report(is_on() ? stop_trace() : Error::Ok); }

}  // namespace

void record(Event event) noexcept {
  if (Recorder* started = the_recorder.load(std::memory_order_acquire)) {
    started->add(event);
  }
}

void flush() noexcept {
  if (is_on()) {
    the_recorder.load()->flush();
  }
}

Error start_from_environment() noexcept {
  const char* path = secure_getenv("MILLPOND_TRACE");
  if (path == nullptr || *path == '\0') {
    return Error::Ok;
  }
  return catch_host_exhaustion([&] {
    bool with_stacks = false;
    MILLPOND_TRY(read_switch("MILLPOND_STACKS", with_stacks));
    return recorder().start_once(path, with_stacks);
  });
}

}  // namespace trace

void detail::set_frame_reader(FrameReader reader) noexcept { trace::interpreters_reader = reader; }

Error start_trace(const char* path) noexcept { return trace::start_recording(path, false); }

Error start_trace_with_stacks(const char* path) noexcept {
  return trace::start_recording(path, true);
}

Error stop_trace() noexcept {
  return catch_host_exhaustion([] { return trace::recorder().stop(); });
}

}  // namespace millpond
