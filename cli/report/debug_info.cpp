#include "cli/report/debug_info.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <sstream>

#include "cli/report/blame.h"
#include "formats/build_id.h"
#include "formats/input_error.h"

namespace millpond::cli {
namespace {

namespace fs = std::filesystem;

/// Nothing if the file is no ELF file of this machine's kind.
std::optional<std::string> read_build_id(const std::string& path) {
  constexpr size_t kMostNoteBytes = size_t{1} << 16;
  std::ifstream file(path, std::ios::binary);
  const auto read = [&](uint64_t offset, void* out, size_t size) {
    file.seekg(static_cast<std::streamoff>(offset));
    return file.read(static_cast<char*>(out), static_cast<std::streamsize>(size)).good();
  };
  ElfW(Ehdr) header{};
  if (!read(0, &header, sizeof header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return std::nullopt;
  }
  std::string id;
  ElfW(Phdr) segment{};
  for (size_t index = 0; id.empty() && index < header.e_phnum &&
                         read(header.e_phoff + index * sizeof segment, &segment, sizeof segment);
       ++index) {
    if (segment.p_type == PT_NOTE) {
      std::string notes(std::min<size_t>(segment.p_filesz, kMostNoteBytes), '\0');
      read(segment.p_offset, notes.data(), notes.size());
      id = formats::find_build_id(notes, segment.p_align);
    }
  }
  return id;
}

struct CloseTemporary {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// What the tool prints, or nothing if it fails. Files take the place of pipes, which could fill.
std::optional<std::string> run_tool(std::string tool, std::string binary, const std::string& text) {
  const std::unique_ptr<std::FILE, CloseTemporary> input(std::tmpfile());
  const std::unique_ptr<std::FILE, CloseTemporary> output(std::tmpfile());
  if (!input || !output || std::fputs(text.c_str(), input.get()) < 0) {
    return std::nullopt;
  }
  std::rewind(input.get());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::string flags = "-afiCe";
  const std::array<char*, 4> arguments{tool.data(), flags.data(), binary.data(), nullptr};
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, tool.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (error != 0 || (waitpid(child, &status, 0) == child && status != 0)) {
    return std::nullopt;
  }
  std::rewind(output.get());
  std::string printed;
  for (int letter = 0; (letter = std::getc(output.get())) != EOF;) {
    printed += static_cast<char>(letter);
  }
  return printed;
}

// `place` is as in "main.cpp:12 (discriminator 1)" or "??:?".
Call parse_call(const std::string& function, const std::string& place) {
  const size_t colon = std::min(place.rfind(':'), place.size());
  Call call{.file = fs::path(place.substr(0, colon)).lexically_normal(),
            .function = function != "??" ? function : ""};
  if (colon < place.size() && call.file != "??") {
    std::from_chars(place.data() + colon + 1, place.data() + place.size(), call.line);
  }
  return call;
}

using CallsByOffset = std::map<uint64_t, std::vector<Call>>;

// Each address is printed, and then a function and a place for each of its calls.
bool fill_in(const std::string& binary, CallsByOffset& wanted) {
  std::ostringstream offsets;
  for (const auto& [offset, calls] : wanted) {
    offsets << "0x" << std::hex << offset << '\n';
  }
  // That of binutils 2.40 can name the unit's own file in place of the first that it includes.
  std::optional<std::string> printed = run_tool("llvm-addr2line", binary, offsets.str());
  printed = printed ? printed : run_tool("addr2line", binary, offsets.str());
  std::istringstream lines(printed.value_or(""));
  auto current = wanted.end();
  for (std::string line, place; std::getline(lines, line);) {
    if (uint64_t offset = 0; line.starts_with("0x")) {
      std::from_chars(line.data() + 2, line.data() + line.size(), offset, 16);
      current = wanted.find(offset);
    } else if (current != wanted.end() && std::getline(lines, place)) {
      current->second.push_back(parse_call(line, place));
    }
  }
  return printed.has_value();
}

struct Binary {
  std::optional<std::string> build_id;
  CallsByOffset calls;
};

class Binaries {
 public:
  /// Null unless it is here as it was. The path is the trace's word, so it may name anything.
  Binary* find(const formats::Frame& frame) {
    const auto [named, is_new] = by_name_.try_emplace(frame.file);
    if (std::error_code error; is_new && frame.file.starts_with('/')) {
      const std::string path = fs::canonical(frame.file, error);
      if (!error && fs::is_regular_file(path, error)) {
        named->second = &by_path.try_emplace(path, Binary{read_build_id(path)}).first->second;
      }
    }
    return named->second != nullptr && named->second->build_id == frame.build_id ? named->second
                                                                                 : nullptr;
  }

  std::map<std::string, Binary> by_path;

 private:
  std::map<std::string, Binary*> by_name_;
};

}  // namespace

std::vector<std::vector<Call>> look_up_calls(const std::vector<formats::Frame>& frames,
                                             std::vector<std::string>& warnings) {
  Binaries binaries;
  std::vector<const std::vector<Call>*> found(frames.size());
  std::optional<std::string> absent;
  for (size_t index = 0; index < frames.size(); ++index) {
    const formats::Frame& frame = frames[index];
    if (Binary* binary = frame.offset ? binaries.find(frame) : nullptr) {
      found[index] = &binary->calls[*frame.offset];
    } else if (frame.offset && !absent && !is_library(owner_of({}, "", frame.file))) {
      absent = fs::path(frame.file).filename();
    }
  }
  if (absent) {
    warnings.push_back("the binary " + formats::shown(*absent) +
                       " is not here, or has been rebuilt since the recording, so its frames have "
                       "no source lines");
  }
  bool has_failed = false;
  for (auto& [path, binary] : binaries.by_path) {
    has_failed |= !binary.calls.empty() && !fill_in(path, binary.calls);
  }
  if (has_failed) {
    warnings.emplace_back(
        "addr2line is not installed or has failed, so native frames lack their source lines; it "
        "comes with binutils");
  }
  std::vector<std::vector<Call>> calls;
  calls.reserve(found.size());
  for (const std::vector<Call>* each : found) {
    calls.push_back(each != nullptr ? *each : std::vector<Call>());
  }
  return calls;
}

}  // namespace millpond::cli
