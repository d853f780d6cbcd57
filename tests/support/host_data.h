#pragma once

// Things to copy from.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace millpond::test {

using Bytes = std::vector<uint8_t>;

/// Its period is prime, so a copy that slips by any likely distance shows. Each size or `salt`
/// gives other bytes, so a stale copy shows too.
inline Bytes pattern(size_t bytes, size_t salt = 0) {
  constexpr size_t kPeriod = 251;
  Bytes data(bytes + kPeriod);
  for (size_t i = 0; i < kPeriod; ++i) {
    data[i] = static_cast<uint8_t>(i + bytes + salt);
  }
  for (size_t done = kPeriod; done < bytes; done *= 2) {
    std::memcpy(&data[done], data.data(), std::min(done, bytes - done));
  }
  data.resize(bytes);
  return data;
}

/// A file with the given contents, removed when this is destroyed.
class ScratchFile {
 public:
  explicit ScratchFile(const Bytes& contents) : descriptor_(mkstemp(path_.data())) {
    if (write(descriptor_, contents.data(), contents.size()) !=
        static_cast<ssize_t>(contents.size())) {
      std::perror(path());
      std::abort();
    }
  }
  ~ScratchFile() {
    close(descriptor_);
    unlink(path());
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  [[nodiscard]] const char* path() const { return path_.c_str(); }
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  std::string path_ = P_tmpdir "/millpond-test-XXXXXX";
  int descriptor_;
};

}  // namespace millpond::test
