#include "history.h"

#include <c10/util/ApproximateClock.h>

#include "private_pools.h"

namespace millpond::torch {
namespace {

struct Labels {
  std::string metadata;
  std::vector<std::string> compile_contexts;
};

// Null while they are empty. It has no destructor, as tensors are freed after a thread's objects.
constinit thread_local Labels* labels = nullptr;

template <typename Change>
void change_labels(Change change) {
  labels = labels != nullptr ? labels : new Labels;
  change(*labels);
  if (labels->metadata.empty() && labels->compile_contexts.empty()) {
    delete std::exchange(labels, nullptr);
  }
}

std::string compile_context() {
  return labels != nullptr && !labels->compile_contexts.empty() ? labels->compile_contexts.back()
                                                                : "N/A";
}

/// Entries are read as microseconds since 1970.
template <typename Entry>
void append_within(std::deque<Entry>& entries, Entry entry, size_t most) {
  entry.time_.t_ = c10::getTime() / 1000;
  entries.push_back(std::move(entry));
  while (entries.size() > std::max<size_t>(most, 1)) {
    entries.pop_front();
  }
}

}  // namespace

std::string History::user_metadata() { return labels != nullptr ? labels->metadata : ""; }

void History::set_user_metadata(const std::string& text) {
  change_labels([&](Labels& own) { own.metadata = text; });
}

void History::push_compile_context(const std::string& name) {
  change_labels([&](Labels& own) { own.compile_contexts.push_back(name); });
}

void History::pop_compile_context() {
  change_labels([](Labels& own) {
    own.compile_contexts.resize(std::max<size_t>(own.compile_contexts.size(), 1) - 1);
  });
}

void History::configure(const Settings& settings, bool clears) {
  TORCH_CHECK(settings.when == RecordContext::NEVER || settings.gather != nullptr,
              "stacks cannot be recorded without a way to gather them");
  const Locked guard(mutex_);
  settings_ = settings;
  gather_ = settings.gather;
  when_ = settings.is_recording ? settings.when : RecordContext::NEVER;
  is_recording_ = settings.is_recording;
  is_on_ = settings.is_recording || !trackers_.empty();
  if (clears || !settings.is_recording) {
    annotations_.clear();
    for (auto& [device, own] : devices_) {
      own.entries.clear();
    }
  }
}

void History::add_tracker(c10::CachingDeviceAllocator::AllocatorTraceTracker tracker) {
  const Locked guard(mutex_);
  trackers_.push_back(std::move(tracker));
  is_on_ = true;
}

Context History::gather(RecordContext level) const {
  const auto function = when_ >= level ? gather_.load() : nullptr;
  return function != nullptr ? function() : nullptr;
}

void History::add(const Event& event) {
  TraceEntry entry(event.action, event.device, event.address, event.size, event.stream, event.pool,
                   c10::getApproximateTime(),
                   when_ >= RecordContext::ALLOC ? event.context : nullptr, compile_context(),
                   user_metadata());
  for (const auto& tracker : trackers_) {
    tracker(entry);
  }
  if (settings_.is_recording && !settings_.skipped[event.action]) {
    append_within(devices_[event.device].entries, std::move(entry), settings_.most_entries);
  }
}

void History::record(const Event& event) {
  const Locked guard(mutex_);
  add(event);
}

void History::record(TraceEntry::Action action, const Block& block) {
  const Locked guard(mutex_);
  if (action == TraceEntry::ALLOC && settings_.is_recording &&
      (block.pool == nullptr || !block.pool->has_own_allocator) &&
      !covers(devices_[block.device()].addresses, block.addresses())) {
    look(block.device(), block.context);
  }
  add({action, block.device(), block.addresses().start, block.requested, block.stream.stream(),
       block.pool != nullptr ? block.pool->id : c10::MempoolId_t{}, block.context});
}

void History::look(c10::DeviceIndex device, const Context& context) {
  detail::Stretches& known = devices_[device].addresses;
  const detail::Stretches before = std::exchange(known, checked(detail::held_addresses(device)));
  const auto add_each = [&](TraceEntry::Action action, const detail::Stretches& changed)
                            MILLPOND_REQUIRES(mutex_) {
                              for (const auto [start, end] : changed) {
                                add({action, device, start, end - start, nullptr, {}, context});
                              }
                            };
  if (settings_.is_recording) {
    add_each(TraceEntry::SEGMENT_UNMAP, subtract(before, known));
    add_each(TraceEntry::SEGMENT_MAP, subtract(known, before));
  }
}

void History::catch_up(c10::DeviceIndex device, const Context& context) {
  const Locked guard(mutex_);
  look(device, context);
}

detail::Stretches History::read(c10::DeviceIndex device, std::vector<TraceEntry>* entries) {
  const Locked guard(mutex_);
  look(device, nullptr);
  const OfDevice& own = devices_[device];
  if (entries != nullptr) {
    entries->assign(own.entries.begin(), own.entries.end());
  }
  return own.addresses;
}

void History::annotate(const std::vector<std::pair<std::string, std::string>>& fields) {
  if (!is_recording()) {
    return;
  }
  c10::CachingDeviceAllocator::AnnotationEntry entry(c10::cuda::current_device(), 0);
  for (const auto& [name, value] : fields) {
    entry.recordUserMetadata(name, value);
  }
  const Locked guard(mutex_);
  append_within(annotations_, std::move(entry), settings_.most_entries);
}

std::vector<c10::CachingDeviceAllocator::AnnotationEntry> History::annotations() {
  const Locked guard(mutex_);
  return {annotations_.begin(), annotations_.end()};
}

}  // namespace millpond::torch
