#include "cli/plan/load.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "cli/command_error.h"
#include "cli/device_name.h"
#include "cli/input.h"
#include "core/sizes.h"
#include "formats/text_file.h"
#include "formats/trace.h"

namespace millpond::cli {
namespace {

[[noreturn]] void refuse_memory(std::string_view argument, const std::string& cause) {
  throw CommandError(ExitStatus::BadInput, "--memory " + formats::shown(argument) + ": " + cause);
}

PlanMemory parse_memory(std::string_view argument) {
  PlanMemory memory;
  std::string_view rest = argument;
  if (const size_t at = rest.find('@'); at != std::string_view::npos) {
    const std::optional<Device> device = parse_device(rest.substr(at + 1));
    if (!device) {
      refuse_memory(argument, "the device is not cpu, cuda or cuda:N");
    }
    memory.device = *device;
    rest = rest.substr(0, at);
  }
  if (const size_t equals = rest.find('='); equals != std::string_view::npos) {
    memory.capacity = parse_size(rest.substr(equals + 1));
    if (!memory.capacity) {
      refuse_memory(argument, "the capacity is not a size such as 1048576 or 512MiB");
    }
    rest = rest.substr(0, equals);
  }
  memory.name = formats::strip_blanks(rest);
  if (memory.name.empty() || memory.name.size() > formats::kMaxMemoryNameBytes) {
    refuse_memory(argument, "the name must have 1 to " +
                                std::to_string(formats::kMaxMemoryNameBytes) + " bytes");
  }
  return memory;
}

std::vector<PlanMemory> parse_memories(const std::vector<std::string>& arguments) {
  std::vector<PlanMemory> memories;
  for (const std::string& argument : arguments) {
    PlanMemory memory = parse_memory(argument);
    const auto same_name = [&](const PlanMemory& other) { return other.name == memory.name; };
    if (std::any_of(memories.begin(), memories.end(), same_name)) {
      refuse_memory(argument, "that name is given twice");
    }
    if (memories.size() == formats::kMaxFileMemories) {
      refuse_memory(argument, "the limit is " + std::to_string(memories.size()) + " memories");
    }
    memories.push_back(std::move(memory));
  }
  return memories;
}

void apply_capacity(const ProblemSource& source, std::vector<PlanMemory>& memories) {
  if (memories.empty()) {
    memories.emplace_back();
  }
  if (!source.capacity) {
    return;
  }
  if (memories.size() > 1 || memories[0].capacity) {
    throw CommandError(ExitStatus::BadInput,
                       "--capacity is for a single memory that has none yet; give each memory its "
                       "own with --memory NAME=CAPACITY");
  }
  memories[0].capacity = source.capacity;
}

}  // namespace

formats::ProblemFile load_problem(const ProblemSource& source, ProblemParser parse) {
  std::vector<PlanMemory> memories = parse_memories(source.memories);
  try {
    std::string bytes = read_input(source.path);
    if (!source.trace_device.empty() && !formats::is_trace(bytes)) {
      throw formats::InputError("--trace-device is for a trace, and this is none");
    }
    formats::ProblemFile file =
        source.trace_device.empty()
            ? parse(std::move(bytes), std::move(memories))
            : formats::parse_trace_as_problem(std::move(bytes), std::move(memories),
                                              source.trace_device);
    print_warnings(source.path, file.warnings);
    apply_capacity(source, file.problem.memories);
    return file;
  } catch (const formats::InputError& error) {
    throw CommandError(ExitStatus::BadInput, input_name(source.path) + ": " + error.what());
  }
}

void require_well_formed(const ProblemSource& source, Error error) {
  if (error == Error::InvalidArgument) {
    throw CommandError(ExitStatus::BadInput, input_name(source.path) + ": " + last_error_message());
  }
}

}  // namespace millpond::cli
