#include "cli/run/launch.h"

#include <fcntl.h>
#include <millpond/detail/settings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>
#include <system_error>

#include "cli/command_error.h"
#include "cli/run/program.h"

// NOLINTBEGIN(concurrency-mt-unsafe): the environment is changed just before the process is
// replaced.
namespace millpond::cli {
namespace {

constexpr const char* kRunUsage = R"(usage: millpond run COMMAND [ARGUMENT...]
       millpond run (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

Runs a program, unchanged, on Millpond's pool. In Python code, PyTorch and CuPy are switched over
as they are imported. Any other program gets a preloaded library, which serves its CUDA
allocations and pageable copies. The processes that it starts get the same.

Options, which come straight after `run`:
  --limit SIZE   The most memory that each device's pool may hold, such as 8GiB or cuda:0=8GiB
  --trace FILE   Record the allocations, for `millpond report` and `millpond replay`
                 With -, the trace is standard output, and the program prints to standard error
  --stacks       Record their call stacks too, so that the report can name source lines
  --preload      Give Python code the preloaded library too, for JAX, Numba and extensions
  --summary      Say at exit what the preloaded library served, and what it left to the driver
  -h, --help     Print this
)";

struct RunOptions {
  std::optional<std::string> limit;
  std::optional<std::string> trace;
  bool stacks = false;
  bool preload = false;
  bool summary = false;
  bool help = false;
};

bool is_option_of_python(const std::string& word) {
  return word == "--" || word == "--version" || word.starts_with("--help-") ||
         word.starts_with("--check-hash-based-pycs") || word.starts_with("--jit");
}

/// Takes them off the front of `words`. The first that is not ours is the interpreter's.
RunOptions take_options(std::vector<std::string>& words) {
  RunOptions options;
  auto next = words.begin();
  const auto take_value = [&](const std::string& name, std::optional<std::string>& value) {
    if (*next == name) {
      value = ++next != words.end() ? *next : "";
    } else if (next->starts_with(name + '=')) {
      value = next->substr(name.size() + 1);
    } else {
      return false;
    }
    if (value->empty()) {
      throw CommandError(ExitStatus::BadInput, name + " needs a value; see --help");
    }
    return true;
  };
  for (; next != words.end(); ++next) {
    if (*next == "--preload") {
      options.preload = true;
    } else if (*next == "--stacks") {
      options.stacks = true;
    } else if (*next == "--summary") {
      options.summary = true;
    } else if (*next == "-h" || *next == "--help") {
      options.help = true;
    } else if (!take_value("--limit", options.limit) && !take_value("--trace", options.trace)) {
      if (next->starts_with("--") && !is_option_of_python(*next)) {
        throw CommandError(ExitStatus::BadInput,
                           "run has no option " + *next + "; see millpond run --help");
      }
      break;
    }
  }
  // Before a name that starts with a dash, the interpreter needs it too.
  if (words.end() - next >= 2 && *next == "--" && !next[1].starts_with('-')) {
    ++next;
  }
  words.erase(words.begin(), next);
  return options;
}

void prepend(const char* variable, const std::string& path) {
  if (path.find(':') != std::string::npos) {
    throw CommandError(ExitStatus::CannotBeDone, "Millpond is installed at " + path + ", and " +
                                                     variable + " cannot hold a path with a colon");
  }
  const char* const rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? path + ':' + rest : path).c_str(), 1);
}

void add_preload(const std::filesystem::path& library) {
  if (library.empty()) {
    throw CommandError(
        ExitStatus::CannotBeDone,
        "this build of Millpond has no preloaded library, which needs CUDA's headers and glibc");
  }
  // The loader splits LD_PRELOAD at spaces too, but not its search path.
  const bool has_space = library.native().find(' ') != std::string::npos;
  if (has_space) {
    prepend("LD_LIBRARY_PATH", library.parent_path());
  }
  prepend("LD_PRELOAD", has_space ? library.filename() : library);
}

// Left alone, JAX takes pages of its own, which a limit or a trace would miss. Its other allocator
// first takes and frees most of the device, to learn its budget, which would spoil a trace.
void make_jax_use_the_pool(const RunOptions& options) {
  if ((options.limit || options.trace) && std::getenv("XLA_PYTHON_CLIENT_ALLOCATOR") == nullptr) {
    setenv("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async", 1);
    if (options.trace) {
      setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 0);
    }
  }
}

/// An error number, or 0.
int why_unwritable(const std::filesystem::path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) {
    return EISDIR;
  }
  // The dot makes sure that the parent is a folder.
  const std::filesystem::path checked = exists(path, ignored) ? path : path.parent_path() / ".";
  return access(checked.c_str(), W_OK) == 0 ? 0 : errno;
}

std::string trace_path(const std::string& given) {
  if (std::error_code ignored;
      std::filesystem::is_regular_file(given, ignored) &&
      (given.ends_with(".py") || given.ends_with(".sh") || is_binary(given))) {
    throw CommandError(ExitStatus::BadInput, "--trace takes the file to write, and " + given +
                                                 " looks like a program; write --trace trace.csv " +
                                                 given);
  }
  // The program may change its folder before it first allocates.
  const std::filesystem::path path = std::filesystem::absolute(given);
  if (const int code = why_unwritable(path); code != 0) {
    throw CommandError(ExitStatus::BadInput, "cannot write the trace " + path.string() + ": " +
                                                 std::generic_category().message(code));
  }
  return path;
}

/// A path that means this standard output in the program's children too. What the program prints
/// goes to standard error.
std::string take_standard_output() {
  struct stat status {};
  if (fstat(STDOUT_FILENO, &status) != 0 || S_ISSOCK(status.st_mode)) {
    throw CommandError(ExitStatus::BadInput, "--trace - needs a pipe or a file as standard output");
  }
  if (S_ISREG(status.st_mode) && status.st_size != 0) {
    throw CommandError(ExitStatus::BadInput,
                       "the trace would replace what standard output's file already holds");
  }
  if (struct stat errors{}; fstat(STDERR_FILENO, &errors) == 0 && !S_ISCHR(status.st_mode) &&
                            errors.st_dev == status.st_dev && errors.st_ino == status.st_ino) {
    throw CommandError(
        ExitStatus::BadInput,
        "--trace - needs standard error to go elsewhere, as the program prints there");
  }
  // High, where the program will not put a file of its own.
  const int kept =
      fcntl(STDOUT_FILENO, F_DUPFD, static_cast<int>(std::min(sysconf(_SC_OPEN_MAX), 256L)) - 1);
  if (kept < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
    throw CommandError(ExitStatus::CannotBeDone, "cannot keep standard output for the trace: " +
                                                     std::generic_category().message(errno));
  }
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(kept);
}

void set_variables(const RunOptions& options) {
  if (options.limit) {
    setenv("MILLPOND_LIMIT", options.limit->c_str(), 1);
    if (detail::check_limit_setting() != Error::Ok) {
      throw CommandError(ExitStatus::BadInput,
                         std::string("--limit is wrong: ") + last_error_message());
    }
  }
  if (options.trace) {
    const std::string path =
        *options.trace == "-" ? take_standard_output() : trace_path(*options.trace);
    setenv("MILLPOND_TRACE", path.c_str(), 1);
  }
  if (options.stacks) {
    if (const char* const trace = std::getenv("MILLPOND_TRACE");
        trace == nullptr || *trace == '\0') {
      throw CommandError(ExitStatus::BadInput, "--stacks needs --trace FILE, to record them in");
    }
    setenv("MILLPOND_STACKS", "1", 1);
  }
  if (options.summary) {
    setenv("MILLPOND_SUMMARY", "1", 1);
  }
}

[[noreturn]] void replace_process(Program program) {
  std::vector<char*> arguments;
  arguments.reserve(program.arguments.size() + 1);
  for (std::string& argument : program.arguments) {
    arguments.push_back(argument.data());
  }
  arguments.push_back(nullptr);
  // As a shell does, this also runs a script with no #! line.
  execvp(program.path.c_str(), arguments.data());
  throw CommandError(ExitStatus::CannotBeDone,
                     "cannot run " + program.path + ": " + std::generic_category().message(errno));
}

ExitStatus launch_or_throw(std::vector<std::string> words, const Installation& installation) {
  const RunOptions options = take_options(words);
  if (options.help || words.empty()) {
    (options.help ? std::cout : std::cerr << "millpond: no program was given\n")
        << kRunUsage << std::flush;
    return options.help ? ExitStatus::Success : ExitStatus::BadInput;
  }
  Program program = find_program(std::move(words), installation.python);
  const bool preloads = options.preload || !program.is_python;
  if (options.summary && !preloads) {
    throw CommandError(
        ExitStatus::BadInput,
        "--summary reports on the preloaded library; for Python code, add --preload");
  }
  set_variables(options);
  if (program.is_python) {
    if (installation.startup.empty()) {
      throw CommandError(ExitStatus::CannotBeDone,
                         "the folder millpond/_startup is missing from this installation");
    }
    prepend("PYTHONPATH", installation.startup);
  }
  if (preloads) {
    add_preload(installation.preload);
    make_jax_use_the_pool(options);
  }
  replace_process(std::move(program));
}

}  // namespace

int launch(std::vector<std::string> words, const Installation& installation) {
  try {
    return static_cast<int>(launch_or_throw(std::move(words), installation));
  } catch (const CommandError& error) {
    std::cerr << "millpond: " << error.what() << '\n';
    return static_cast<int>(error.status());
  }
}

}  // namespace millpond::cli
// NOLINTEND(concurrency-mt-unsafe)
