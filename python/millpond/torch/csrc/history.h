#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <atomic>
#include <bitset>
#include <deque>
#include <map>

#include "block.h"

namespace millpond::torch {

using c10::CachingDeviceAllocator::RecordContext;
using c10::CachingDeviceAllocator::TraceEntry;

/// PyTorch's memory history, and those who follow it. Thread-safe.
///
/// The pool tells nobody when it maps or moves pages. So the history looks at the pool's addresses
/// whenever a block lies outside those that it knows, and records the difference.
class History {
 public:
  struct Settings {
    bool is_recording = false;
    c10::CachingDeviceAllocator::CreateContextFn gather = nullptr;
    RecordContext when = RecordContext::NEVER;
    size_t most_entries = 1;
    std::bitset<32> skipped;
  };
  struct Event {
    TraceEntry::Action action;
    c10::DeviceIndex device = 0;
    size_t address = 0;
    size_t size = 0;
    cudaStream_t stream = nullptr;
    c10::MempoolId_t pool;
    Context context;
  };

  void configure(const Settings& settings, bool clears);
  void add_tracker(c10::CachingDeviceAllocator::AllocatorTraceTracker tracker);

  /// Whether anything wants events.
  [[nodiscard]] bool is_on() const { return is_on_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_recording() const { return is_recording_; }

  /// The caller's stack, if stacks are kept at that level. It may take the GIL, so no lock is held.
  [[nodiscard]] Context gather(RecordContext level) const;

  void record(const Event& event);
  void record(TraceEntry::Action action, const Block& block);
  /// Records how the pool's addresses on a device that is in use have changed.
  void catch_up(c10::DeviceIndex device, const Context& context);
  /// The same, and gives them with the device's entries so far.
  detail::Stretches read(c10::DeviceIndex device, std::vector<TraceEntry>* entries);

  void annotate(const std::vector<std::pair<std::string, std::string>>& fields);
  std::vector<c10::CachingDeviceAllocator::AnnotationEntry> annotations();

  // The calling thread's later entries carry these.
  static std::string user_metadata();
  static void set_user_metadata(const std::string& text);
  static void push_compile_context(const std::string& name);
  static void pop_compile_context();

 private:
  struct OfDevice {
    std::deque<TraceEntry> entries;
    /// As of the last look.
    detail::Stretches addresses;
  };

  void add(const Event& event) MILLPOND_REQUIRES(mutex_);
  void look(c10::DeviceIndex device, const Context& context) MILLPOND_REQUIRES(mutex_);

  std::atomic<bool> is_on_{false};
  std::atomic<bool> is_recording_{false};
  std::atomic<c10::CachingDeviceAllocator::CreateContextFn> gather_{nullptr};
  std::atomic<RecordContext> when_{RecordContext::NEVER};
  Mutex mutex_{LockRank::kTorchHistory};
  Settings settings_ MILLPOND_GUARDED_BY(mutex_);
  std::map<c10::DeviceIndex, OfDevice> devices_ MILLPOND_GUARDED_BY(mutex_);
  std::deque<c10::CachingDeviceAllocator::AnnotationEntry> annotations_ MILLPOND_GUARDED_BY(mutex_);
  std::vector<c10::CachingDeviceAllocator::AllocatorTraceTracker> trackers_
      MILLPOND_GUARDED_BY(mutex_);
};

}  // namespace millpond::torch
