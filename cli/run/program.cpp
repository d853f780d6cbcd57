#include "cli/run/program.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>

#include "cli/command_error.h"

namespace millpond::cli {
namespace {

namespace fs = std::filesystem;

enum class Form : uint8_t { kBinary, kPythonScript, kShellScript, kOtherScript, kUnmarked };

bool is_executable(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

/// Those after the first two find an interpreter for a script that lists its dependencies.
bool mentions_python(std::string_view line) {
  return std::ranges::any_of(std::array{"python", "pypy", "uv run", "pipx run"},
                             [&](const char* word) { return line.find(word) != line.npos; });
}

bool mentions_shell(const std::string& line) {
  std::istringstream words(line);
  return std::any_of(std::istream_iterator<std::string>(words), {},
                     [](const std::string& word) { return word.ends_with("sh"); });
}

Form form_of(const fs::path& path) {
  std::string head(1024, '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
  if (!head.starts_with("#!")) {
    const Form unmarked = path.extension() == ".sh" ? Form::kShellScript : Form::kUnmarked;
    return head.starts_with("\177ELF") ? Form::kBinary : unmarked;
  }
  const size_t end = head.find('\n');
  const std::string line = head.substr(0, end);
  // Where the interpreter's path is long or has a space, pip starts it from a line of shell.
  const bool is_wrapped = head.find("\n'''exec' ") == end && end != std::string::npos;
  if (is_wrapped || mentions_python(line)) {
    return Form::kPythonScript;
  }
  return mentions_shell(line) ? Form::kShellScript : Form::kOtherScript;
}

/// Such as python3.12 or python3.13t, but not python3-config.
bool is_interpreter(const fs::path& path) {
  const std::string name = path.filename();
  const size_t stem = name.starts_with("python") ? 6 : name.starts_with("pypy") ? 4 : 0;
  return stem != 0 && name.find_first_not_of("0123456789.dt", stem) == std::string::npos;
}

/// Such as apps.zip/one.
bool is_inside_a_file(fs::path path) {
  std::error_code ignored;
  while (path.has_relative_path() && !fs::exists(path, ignored)) {
    path = path.parent_path();
  }
  return fs::is_regular_file(path, ignored);
}

/// What the interpreter itself would run.
bool is_local_script(const fs::path& path, bool is_python_chosen) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) {
    return is_inside_a_file(path);
  }
  if (fs::is_directory(path, ignored)) {
    return fs::exists(path / "__main__.py", ignored) || fs::exists(path / "__main__.pyc", ignored);
  }
  if (!is_executable(path) || path.extension() == ".py") {
    return !fs::is_regular_file(path, ignored) || form_of(path) != Form::kBinary;
  }
  const Form form = form_of(path);
  if (!path.has_parent_path()) {
    return form != Form::kBinary && form != Form::kShellScript;
  }
  // Such as env/bin/pytest, whose first line knows its interpreter better than PATH does.
  return form == Form::kUnmarked || (form == Form::kPythonScript && is_python_chosen);
}

std::optional<fs::path> find_on_path(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return is_executable(name) ? std::optional<fs::path>(name) : std::nullopt;
  }
  const char* const variable = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream folders(std::string(variable != nullptr ? variable : "/usr/bin:/bin") + ':');
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (fs::path path = fs::path(folder.empty() ? "." : folder) / name; is_executable(path)) {
      return path;
    }
  }
  return std::nullopt;
}

[[noreturn]] void refuse(const std::string& name) {
  std::error_code ignored;
  const bool has_folder = name.find('/') != std::string::npos;
  std::string cause =
      has_folder ? "there is no such file" : "it is neither a script here nor a command on PATH";
  if (is_executable(name)) {
    cause = "it is not on PATH; for the program in this folder, write ./" + name;
  } else if (name.find('=') != std::string::npos && !fs::exists(name, ignored)) {
    cause = "a variable goes before `millpond`";
  } else if (fs::exists(name, ignored)) {
    cause = fs::is_directory(name, ignored) ? "it is a folder with no __main__.py"
                                            : "it is not executable";
  }
  throw CommandError(ExitStatus::BadInput, "cannot run \"" + name + "\": " + cause);
}

}  // namespace

bool is_binary(const std::string& path) { return form_of(path) == Form::kBinary; }

Program find_program(std::vector<std::string> words, const std::string& python) {
  const bool is_for_python =
      words.front().starts_with('-') || is_local_script(words.front(), !python.empty());
  if (is_for_python) {
    words.insert(words.begin(), python.empty() ? "python3" : python);
  }
  const std::optional<fs::path> path = find_on_path(words.front());
  if (!path) {
    refuse(words.front());
  }
  return {*path, std::move(words),
          is_for_python || is_interpreter(*path) || form_of(*path) == Form::kPythonScript};
}

}  // namespace millpond::cli
