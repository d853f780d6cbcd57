#pragma once

#include <millpond/error.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace millpond::copy {

/// A range of a file, which several threads may read at once. The path is borrowed.
class FileRange {
 public:
  FileRange(const char* path, uint64_t offset) : path_(path), offset_(offset) {}
  ~FileRange();
  FileRange(const FileRange&) = delete;
  FileRange& operator=(const FileRange&) = delete;

  /// Fails if the file cannot be opened, or is known to end before `size` bytes of the range.
  Error open(size_t size) noexcept;

  /// Reads from `at` bytes into the range. The first failure is kept for `status`.
  void read(size_t at, size_t size, void* into) noexcept;

  /// The first failure of any read so far, made the calling thread's last one.
  Error status() const noexcept;

 private:
  Error refuse(uint64_t offset, int code) const;

  const char* path_;
  uint64_t offset_;
  int descriptor_ = -1;
  std::atomic<bool> failing_{false};
  /// Set once the two members below are.
  std::atomic<bool> failed_{false};
  uint64_t failed_at_ = 0;
  int failure_ = 0;
};

}  // namespace millpond::copy
