#include <millpond/detail/nap_calls.h>
#include <millpond/tags.h>

#include <vector>

#include "bindings/errors.h"
#include "bindings/pool.h"
#include "bindings/tag_gate.h"

namespace millpond::python {
namespace {

using namespace nb::literals;

const char* name_or_null(nb::handle tag) {
  return tag.is_none() ? nullptr : nb::cast<nb::bytes>(tag).c_str();
}

nb::object bytes_or_none(const char* text) {
  return text != nullptr ? nb::object(nb::bytes(text)) : nb::none();
}

template <typename Call>
auto on_tag(nb::handle name, const nb::bytes& tag, Call call) {
  const char* const text = tag.c_str();
  return on_device(name, [&](Device device) { return call(device, text); });
}

/// For a call that takes the tag's memory away.
template <typename Call>
auto on_closed_tag(nb::handle name, const nb::bytes& tag, Call call) {
  TagClaims claims;
  claims.close(to_device(name), tag.c_str());
  return on_tag(name, tag, call);
}

void bind_scopes(nb::module_& module) {
  module.def(
      "set_current_tag", [](nb::handle tag) { check(set_current_tag(name_or_null(tag))); },
      "tag"_a.none());
  module.def("current_tag", [] { return bytes_or_none(current_tag()); });
  module.def("is_tagging", detail::is_tagging);
  nb::class_<detail::TagScopeUndo>(module, "TagScopeUndo").def("leave", detail::leave_tag_scope);
  module.def(
      "enter_tag_scope",
      [](nb::handle tag, bool all_threads) {
        detail::TagScopeUndo undo;
        check(detail::enter_tag_scope(name_or_null(tag), all_threads, undo));
        return undo;
      },
      "tag"_a.none(), "all_threads"_a);
  module.def("begin_tag_for_all_threads",
             [](const nb::bytes& tag) { check(begin_tag_for_all_threads(tag.c_str())); });
  module.def("end_tag_for_all_threads",
             [](const nb::bytes& tag) { check(end_tag_for_all_threads(tag.c_str())); });
}

void bind_naps(nb::module_& module) {
  module.def("begin_nap", [](int index, const nb::list& pairs) {
    std::vector<detail::NapBlock> blocks;
    for (const nb::handle pair : pairs) {
      blocks.push_back(
          {reinterpret_cast<const void*>(nb::cast<uintptr_t>(pair[0])), nb::cast<size_t>(pair[1])});
    }
    const detail::Nap nap = unwrap(without_gil([&] {
      return detail::begin_nap(index, {blocks.data(), blocks.size()});
    }));
    return nb::make_tuple(nap.id, nap.bytes);
  });
  module.def("exchange_naps", [](int index, detail::NapId leaving, detail::NapId returning) {
    check(without_gil([&] { return detail::exchange_naps(index, leaving, returning); }));
  });
}

}  // namespace

void bind_tags(nb::module_& module) {
  bind_scopes(module);
  bind_naps(module);
  module.def("started_gpus", detail::started_gpus);
  module.def("sleep_tag", [](const nb::str& name, const nb::bytes& tag, bool keep) {
    return bytes_or_none(unwrap(on_closed_tag(name, tag, [&](Device device, const char* text) {
      return detail::sleep_tag_or_warn(device, text, keep);
    })));
  });
  module.def("wake_tag",
             [](const nb::str& name, const nb::bytes& tag) { check(on_tag(name, tag, wake_tag)); });
  module.def("tag_stats", [](const nb::str& name, const nb::bytes& tag) {
    return to_fields(unwrap(on_tag(name, tag, tag_stats)));
  });
  module.def("find_asleep", [](uintptr_t start, size_t size) {
    nb::list pieces;
    for (const Span<uint8_t> piece : unwrap(without_gil(
             [&] { return detail::find_asleep(reinterpret_cast<const void*>(start), size); }))) {
      pieces.append(nb::make_tuple(reinterpret_cast<uintptr_t>(piece.data()), piece.size()));
    }
    return pieces;
  });
  module.def("move_tag", [](const nb::str& name, const nb::bytes& tag, uint8_t residence) {
    check(on_closed_tag(name, tag, [&](Device device, const char* text) {
      return move_tag(device, text, static_cast<Residence>(residence));
    }));
  });
  module.def("set_tag_overflow", [](const nb::str& name, const nb::bytes& tag, uint8_t overflow) {
    check(on_tag(name, tag, [&](Device device, const char* text) {
      return set_tag_overflow(device, text, static_cast<Overflow>(overflow));
    }));
  });
}

}  // namespace millpond::python
