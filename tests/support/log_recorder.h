#pragma once

#include <millpond/log.h>

#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace millpond::test {

/// Collects what goes to the log handler for as long as it lives.
class LogRecorder {
 public:
  struct Entry {
    Error error;
    std::string message;
  };

  LogRecorder() { set_log_handler(&record, this); }
  ~LogRecorder() { set_log_handler(nullptr); }
  LogRecorder(const LogRecorder&) = delete;
  LogRecorder& operator=(const LogRecorder&) = delete;

  /// The entries since the last call to this or to `take_text`.
  std::vector<Entry> take() {
    const std::lock_guard guard(mutex_);
    return std::exchange(entries_, {});
  }

  /// The same, as one line each.
  std::string take_text() {
    std::string text;
    for (const Entry& entry : take()) {
      text += entry.message + '\n';
    }
    return text;
  }

 private:
  static void record(Error error, const char* message, void* context) {
    auto& self = *static_cast<LogRecorder*>(context);
    const std::lock_guard guard(self.mutex_);
    self.entries_.push_back({error, message});
  }

  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace millpond::test
