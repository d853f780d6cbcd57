#include <utility>

#include "formats/csv_text.h"
#include "formats/id_index.h"
#include "formats/problem.h"
#include "formats/trace.h"

namespace millpond::formats {
namespace {

std::vector<PlanBuffer> buffers_of(const Trace& trace, const std::vector<std::string>& ids) {
  std::vector<PlanBuffer> buffers;
  buffers.reserve(trace.allocations);
  std::vector<size_t> in_slot(trace.slot_count);
  for (size_t time = 0; time < trace.events.size(); ++time) {
    const TraceEvent& event = trace.events[time];
    if (event.action == Action::Free) {
      buffers[in_slot[event.slot]].upper = static_cast<int64_t>(time);
      continue;
    }
    in_slot[event.slot] = buffers.size();
    buffers.push_back({.lower = static_cast<int64_t>(time),
                       .size = event.size,
                       .name = name_of_row(ids[buffers.size()], trace.lines[time])});
  }
  return buffers;
}

}  // namespace

ProblemFile parse_trace_as_problem(std::string bytes, std::vector<PlanMemory> memories,
                                   const std::string& device) {
  TraceDetails details;
  const Trace trace = parse_trace(std::move(bytes), {device, &details});
  const std::vector<std::string>& ids = details.ids;
  if (trace.allocations > kMaxPlanBuffers) {
    throw InputError("more allocations than the limit of " + std::to_string(kMaxPlanBuffers));
  }
  ProblemFile file{
      {buffers_of(trace, ids), std::move(memories)}, {}, trace.stream_count, trace.warnings};

  // A plan's ids must differ. Adding the line to all of them, not only to the repeats, cannot
  // clash.
  const std::vector<std::string_view> views(ids.begin(), ids.end());
  const bool reused = IdIndex(views).first_repeat().has_value();
  const bool several_memories = file.problem.memories.size() > 1;
  std::string& text = file.table.text();
  text = several_memories ? "id,lower,upper,size,memory,offset\n" : "id,lower,upper,size,offset\n";
  for (size_t index = 0; index < ids.size(); ++index) {
    const PlanBuffer& buffer = file.problem.buffers[index];
    const uint32_t line = trace.lines[static_cast<size_t>(buffer.lower)];
    append_text(text, reused ? ids[index] + '@' + std::to_string(line) : ids[index]);
    append_number(text += ',', buffer.lower);
    append_number(text += ',', buffer.upper);
    append_number(text += ',', buffer.size);
    text += ',';
    if (several_memories) {
      file.table.add_blank(PlanTable::Blank::Memory, index);
      text += ',';
    }
    file.table.add_blank(PlanTable::Blank::Offset, index);
    text += '\n';
  }
  return file;
}

}  // namespace millpond::formats
