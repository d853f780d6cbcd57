// Reads the dataclasses of `millpond._plan`, whose fields have the names of <millpond/plan.h>.

#include <millpond/plan.h>

#include <exception>

#include "bindings/arguments.h"
#include "bindings/errors.h"
#include "bindings/gil.h"

namespace millpond::python {
namespace {

/// The fields of one object. Errors give their path, such as "buffers[3].size".
class Fields {
 public:
  Fields(nb::handle object, std::string path)
      : object_(nb::borrow(object)), path_(std::move(path)) {}

  bool has(const char* name) const { return !get(name).is_none(); }
  bool flag(const char* name) const {
    const nb::object value = get(name);
    return static_cast<bool>(in_python([&] { return nb::bool_(nb::handle(value)); }));
  }
  size_t size(const char* name) const { return to_size(get(name), path(name).c_str()); }
  double real(const char* name) const { return to_real(get(name), path(name).c_str()); }
  int64_t time(const char* name) const {
    return to_integer(get(name), path(name).c_str(), INT64_MIN);
  }
  uint64_t count(const char* name) const {
    return static_cast<uint64_t>(to_integer(get(name), path(name).c_str()));
  }
  uint32_t index(const char* name) const {
    return static_cast<uint32_t>(to_integer(get(name), path(name).c_str(), 0, UINT32_MAX));
  }
  std::optional<size_t> optional_size(const char* name) const {
    return has(name) ? std::optional(size(name)) : std::nullopt;
  }
  std::string text(const char* name) const {
    const nb::object given = get(name);
    const nb::str value = in_python([&] { return nb::str(nb::handle(given)); });
    return nb::bytes(value.attr("encode")("utf-8", "backslashreplace")).c_str();
  }
  Device device(const char* name) const { return parse_device(get(name), 0); }
  Fields child(const char* name) const { return {get(name), path(name) + "."}; }

  template <typename T>
  std::vector<T> list(const char* name, T (*read)(const Fields&)) const {
    std::vector<T> items;
    const nb::object given = get(name);
    const nb::list all = in_python([&] { return nb::list(nb::handle(given)); });
    for (const nb::handle item : all) {
      if (in_python(PyErr_CheckSignals) != 0) {
        throw nb::python_error();
      }
      items.push_back(read({item, path(name) + "[" + std::to_string(items.size()) + "]."}));
    }
    return items;
  }

 private:
  nb::object get(const char* name) const {
    return in_python([&] { return nb::getattr(object_, name); });
  }
  std::string path(const char* name) const { return path_ + name; }

  nb::object object_;
  std::string path_;
};

PlanGap read_gap(const Fields& gap) {
  return {gap.time("lower"), gap.time("upper"), gap.size("window_start"), gap.size("window_end")};
}

PlanBuffer read_buffer(const Fields& fields) {
  PlanBuffer buffer{.lower = fields.time("lower"),
                    .upper = fields.time("upper"),
                    .size = fields.size("size"),
                    .alignment = fields.size("alignment"),
                    .name = fields.text("name"),
                    .offset = fields.optional_size("offset"),
                    .hint = fields.optional_size("hint"),
                    .gaps = fields.list("gaps", read_gap),
                    .weight = fields.real("weight")};
  if (fields.has("memory")) {
    buffer.memory = fields.index("memory");
  }
  if (fields.has("alias")) {
    const Fields alias = fields.child("alias");
    buffer.alias = {alias.count("parent"), alias.size("offset")};
  }
  return buffer;
}

PlanMemory read_memory(const Fields& memory) {
  return {memory.device("device"), memory.optional_size("capacity"), memory.text("name")};
}

PlanProblem read_problem(const Fields& problem) {
  return {problem.list("buffers", read_buffer), problem.list("memories", read_memory)};
}

PlanArena read_arena(const Fields& arena) {
  return {arena.device("device"), arena.size("size"), arena.size("alignment"),
          arena.size("lower_bound_bytes")};
}

PlanPlacement read_placement(const Fields& placement) {
  return {placement.index("memory"), placement.size("offset"), placement.size("size")};
}

PlanOptions read_options(const Fields& fields) {
  PlanOptions options{.time_limit_seconds = fields.real("time_limit_seconds"),
                      .threads = fields.index("threads"),
                      .first_fit = fields.flag("first_fit")};
  if (fields.has("work_budget")) {
    options.work_budget = fields.count("work_budget");
  }
  return options;
}

// Whether the search goes on. Ctrl-C, or an exception from `progress`, is left in `raised`.
bool report(const PlanProgress& now, nb::handle progress, std::exception_ptr& raised) noexcept {
  try {
    if (in_python(PyErr_CheckSignals) != 0) {
      throw nb::python_error();
    }
    return nb::cast<bool>(
        call_python(progress, now.memory, now.arena_bytes, now.lower_bound_bytes, now.seconds));
  } catch (...) {
    raised = std::current_exception();
    return false;
  }
}

nb::tuple plan(nb::handle given_problem, nb::handle given_options, nb::handle progress) {
  const PlanProblem problem = read_problem({given_problem, ""});
  PlanOptions options = read_options({given_options, ""});
  std::exception_ptr raised;
  const Result<Plan> found = [&] {
    ReleasedGil released;
    options.progress = [&](const PlanProgress& now) {
      return !raised && released.with_gil([&] { return report(now, progress, raised); });
    };
    return plan_memory(problem, options);
  }();
  if (raised) {
    std::rethrow_exception(raised);
  }
  check(found.error());

  nb::list arenas;
  for (const PlanArena& arena : found->arenas) {
    arenas.append(nb::make_tuple(device_name(arena.device), arena.size, arena.alignment,
                                 arena.lower_bound_bytes));
  }
  nb::list placements;
  for (const PlanPlacement& placement : found->placements) {
    placements.append(nb::make_tuple(placement.memory, placement.offset, placement.size));
  }
  return nb::make_tuple(arenas, placements, found->optimal);
}

void check_given_plan(nb::handle given_problem, nb::handle given_plan) {
  const PlanProblem problem = read_problem({given_problem, ""});
  const Fields fields(given_plan, "");
  const Plan plan{fields.list("arenas", read_arena), fields.list("placements", read_placement)};
  check(without_gil([&] { return check_plan(problem, plan); }));
}

}  // namespace

void bind_plan(nb::module_& module) {
  module.def("plan_memory", plan);
  module.def("check_plan", check_given_plan);
}

}  // namespace millpond::python
