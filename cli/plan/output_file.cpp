#include "cli/plan/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "cli/command_error.h"

namespace millpond::cli {
namespace {

namespace fs = std::filesystem;

// Follows `path` to what is no link. Returns -1, or the descriptor if it leads to one of this
// process's, whose file the shell has opened and must not be replaced.
int follow_links(fs::path& path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    if (fs::canonical(path.parent_path(), error) == fs::canonical("/proc/self/fd", error) &&
        !error) {
      return std::stoi(path.filename());
    }
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return -1;
}

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    if (written < 0) {
      return false;
    }
    text.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

/// A new file beside `target`, which is removed again unless it has been renamed.
struct Draft {
  explicit Draft(const fs::path& target)
      : path(target.parent_path() / ".millpond-XXXXXX"), descriptor(mkstemp(path.data())) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    const int cause = errno;
    if (descriptor >= 0) {
      close(descriptor);
      unlink(path.c_str());
    }
    errno = cause;
  }

  std::string path;
  int descriptor;
};

[[noreturn]] void refuse(ExitStatus status, const std::string& path) {
  const std::string cause = std::generic_category().message(errno);
  throw CommandError(status,
                     "cannot write to " + (path == "-" ? "standard output" : path) + ": " + cause);
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)), target_(path_) {
  if (!prepare()) {
    refuse(ExitStatus::BadInput, path_);
  }
}

OutputFile::~OutputFile() {
  if (stream_ >= 0) {
    close(stream_);
  }
}

bool OutputFile::prepare() {
  if (const int descriptor = path_ == "-" ? STDOUT_FILENO : follow_links(target_);
      descriptor >= 0) {
    is_standard_output_ = descriptor == STDOUT_FILENO;
    errno = EBADF;
    return (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY && (stream_ = dup(descriptor)) >= 0;
  }
  struct stat status {};
  if (stat(target_.c_str(), &status) != 0) {
    if (errno != ENOENT || path_.empty()) {
      return false;
    }
    const mode_t mask = umask(0);
    umask(mask);
    mode_ = DEFFILEMODE & ~mask;
  } else if (!S_ISREG(status.st_mode)) {
    stream_ = open(target_.c_str(), O_WRONLY);
    return stream_ >= 0;
  } else if (access(target_.c_str(), W_OK) != 0) {
    return false;
  } else {
    mode_ = status.st_mode & ACCESSPERMS;
  }
  // Not kept, so that a run which is killed leaves nothing behind.
  return Draft(target_).descriptor >= 0;
}

bool OutputFile::replace(std::string_view text) const {
  const Draft draft(target_);
  if (draft.descriptor < 0) {
    return false;
  }
  fchmod(draft.descriptor, mode_);  // Some file systems have no modes, and refuse.
  return write_all(draft.descriptor, text) && fsync(draft.descriptor) == 0 &&
         rename(draft.path.c_str(), target_.c_str()) == 0;
}

void OutputFile::write(std::string_view text) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then an error like a full disk.
  if (!(stream_ >= 0 ? write_all(stream_, text) : replace(text))) {
    refuse(ExitStatus::CannotBeDone, path_);
  }
}

}  // namespace millpond::cli
