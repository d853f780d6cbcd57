// The libFuzzer target for problems and traces. A file is refused with an InputError, or else its
// plan reads back as the same buffers and is written again unchanged.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "rewritten.h"

namespace {

bool same_buffer(const millpond::PlanBuffer& a, const millpond::PlanBuffer& b) {
  const auto key = [](const millpond::PlanBuffer& buffer) {
    return std::tuple(buffer.lower, buffer.upper, buffer.size, buffer.alignment, buffer.hint,
                      buffer.offset.value_or(0), buffer.gaps.size(), buffer.weight,
                      buffer.alias ? buffer.alias->parent : SIZE_MAX);
  };
  return key(a) == key(b);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace millpond::formats;
  ProblemFile file;
  try {
    file = parse_problem(std::string(data, data + size));
  } catch (const InputError&) {
    return 0;
  }
  const std::string text = rewritten(file);
  const ProblemFile again = parse_plan(text);
  const auto& before = file.problem.buffers;
  const auto& after = again.problem.buffers;
  if (!std::equal(before.begin(), before.end(), after.begin(), after.end(), same_buffer) ||
      rewritten(again) != text) {
    std::fprintf(stderr, "this plan reads back differently:\n%s", text.c_str());
    std::abort();
  }
  return 0;
}
