#include "cli/report/sources.h"

#include <map>
#include <sstream>
#include <tuple>

#include "cli/report/blame.h"
#include "cli/report/debug_info.h"

namespace millpond::cli {
namespace {

std::string binary_and_offset(const formats::Frame& frame) {
  std::ostringstream text;
  text << frame.file << "+0x" << std::hex << frame.offset.value_or(0);
  return text.str();
}

// In a static link, only its path tells a function with no namespace in its name to be Millpond's.
// Every native stack ends in the recorder, which gives that path away.
std::string find_own_folder(const std::vector<std::vector<Call>>& calls) {
  for (const std::vector<Call>& some : calls) {
    for (const Call& call : some) {
      const size_t at = call.file.rfind("src/trace/");
      if (at != std::string::npos && call.function.starts_with("millpond::trace::")) {
        return call.file.substr(0, at) + "src/";
      }
    }
  }
  return "";
}

class SourceBuilder {
 public:
  explicit SourceBuilder(std::string own_folder) : own_folder_(std::move(own_folder)) {}

  /// The frames that `recorded` stands for, outermost first: several, if calls were inlined.
  std::vector<uint32_t> add_frames(const formats::Frame& recorded, std::vector<Call> calls) {
    if (!recorded.offset) {
      return {add({recorded.file, recorded.line, recorded.function}, owner_of(recorded))};
    }
    if (calls.empty()) {
      calls.push_back({.function = recorded.function});
    }
    std::vector<uint32_t> frames;
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
      const std::string file = call->line != 0 ? call->file : binary_and_offset(recorded);
      const bool is_own = !own_folder_.empty() && file.starts_with(own_folder_);
      frames.push_back(
          add({file, call->line, plain_name(call->function)},
              is_own ? Owner::kMillpond : owner_of(*call, calls.back().function, recorded.file)));
    }
    return frames;
  }

  uint32_t add_stack(uint32_t caller, uint32_t frame) {
    // The way through Millpond differs between a hit and a miss, and says nothing of the program.
    if (caller != 0 && owners_[frame] == Owner::kMillpond) {
      return caller;
    }
    // The innermost of the frames that are nearest to the user.
    const uint32_t outer = chosen_[caller];
    chosen_.push_back(caller == 0 || owners_[frame] <= owners_[outer] ? frame : outer);
    sources_.stacks.push_back({{caller, frame}, first_of_line_[chosen_.back()]});
    return static_cast<uint32_t>(sources_.stacks.size() - 1);
  }

  Sources finish() && { return std::move(sources_); }

 private:
  uint32_t add(SourceFrame frame, Owner owner) {
    const auto index = static_cast<uint32_t>(sources_.frames.size());
    std::tuple line(frame.file, frame.line, frame.line != 0 ? "" : frame.function);
    first_of_line_.push_back(lines_.try_emplace(std::move(line), index).first->second);
    owners_.push_back(owner);
    frame.is_library = is_library(owner);
    sources_.frames.push_back(std::move(frame));
    return index;
  }

  std::string own_folder_;
  Sources sources_;
  // For each frame.
  std::vector<Owner> owners_{Owner::kMillpond};
  std::vector<uint32_t> first_of_line_{0};
  /// For each stack, the very frame that is blamed.
  std::vector<uint32_t> chosen_{0};
  std::map<std::tuple<std::string, uint32_t, std::string>, uint32_t> lines_;
};

}  // namespace

Sources find_sources(formats::TraceDetails& details, std::vector<std::string>& warnings) {
  std::vector<std::vector<Call>> calls = look_up_calls(details.frames, warnings);
  SourceBuilder builder(find_own_folder(calls));
  std::vector<std::vector<uint32_t>> frames;
  for (size_t index = 0; index < calls.size(); ++index) {
    frames.push_back(builder.add_frames(details.frames[index], std::move(calls[index])));
  }
  std::vector<uint32_t> renumbered(details.stacks.size());
  for (size_t index = 1; index < renumbered.size(); ++index) {
    renumbered[index] = renumbered[details.stacks[index].caller];
    for (const uint32_t frame : frames[details.stacks[index].frame]) {
      renumbered[index] = builder.add_stack(renumbered[index], frame);
    }
  }
  for (uint32_t& stack : details.allocation_stacks) {
    stack = renumbered[stack];
  }
  for (formats::TraceRefusal& refusal : details.refusals) {
    refusal.stack = renumbered[refusal.stack];
  }
  return std::move(builder).finish();
}

}  // namespace millpond::cli
