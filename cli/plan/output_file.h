#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace millpond::cli {

/// Where a result will go. A file is replaced only by a whole new one, through any symbolic links.
/// A device, a pipe or an open descriptor such as /dev/stdout is written as it is.
class OutputFile {
 public:
  /// Throws CommandError if `path` cannot be written, and changes no file. "-" is standard output.
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] bool is_standard_output() const { return is_standard_output_; }

  /// Throws CommandError.
  void write(std::string_view text);

 private:
  // Each returns false, with errno set, if it fails.
  bool prepare();
  [[nodiscard]] bool replace(std::string_view text) const;

  std::string path_;
  std::filesystem::path target_;
  mode_t mode_ = 0;
  /// Open if the target is not to be replaced.
  int stream_ = -1;
  bool is_standard_output_ = false;
};

}  // namespace millpond::cli
