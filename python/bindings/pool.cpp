#include "bindings/pool.h"

#include <millpond/detail/framework_calls.h>
#include <millpond/device_info.h>
#include <millpond/pool.h>
#include <millpond/tags.h>
#include <millpond/trace.h>

#include <map>

#include "bindings/errors.h"
#include "bindings/stacks.h"

namespace millpond::python {
namespace {

using namespace nb::literals;

size_t to_limit(nb::handle limit) {
  return limit.is_none() ? kNoLimit : to_size(limit, "the limit");
}

template <Error (*kSet)(Device, size_t)>
void set_limit(const nb::str& name, nb::handle limit) {
  const size_t bytes = to_limit(limit);
  check(on_device(name, [&](Device device) { return kSet(device, bytes); }));
}

nb::dict info_fields(const DeviceInfo& info) {
  nb::dict fields;
  fields["name"] = info.name;
  fields["total_bytes"] = info.total_bytes;
  fields["free_bytes"] = info.free_bytes;
  fields["virtual_memory"] = info.virtual_memory;
  fields["fallback_reason"] = info.fallback_reason;
  return fields;
}

void bind_trace(nb::module_& module) {
  module.attr("reads_python_frames") = offer_python_stacks();
  module.def("start_trace", [](const nb::bytes& path, bool stacks) {
    const char* const name = path.c_str();
    check(without_gil([&] { return stacks ? start_trace_with_stacks(name) : start_trace(name); }));
  });
  module.def("stop_trace", [] { check(without_gil(stop_trace)); });
}

/// By the device's name. The GIL guards it. An entry stays, as a thread may be on its way to it.
nb::object& handler_of(const nb::str& name) {
  static auto* const handlers = new std::map<std::string, nb::object>;
  return (*handlers)[name.c_str()];
}

bool call_handler(const OutOfMemoryReport& report, void* context) {
  const HeldGil held;
  const nb::error_scope earlier_error;
  const nb::object handler = *static_cast<nb::object*>(context);
  try {
    return !handler.is_none() &&
           nb::cast<bool>(call_python(handler, device_name(report.device), report.requested_bytes,
                                      report.device_free_bytes, to_fields(report.stats),
                                      report.retries));
  } catch (nb::python_error& error) {
    error.restore();
    in_python([&] { PyErr_WriteUnraisable(handler.ptr()); });
    return false;
  }
}

}  // namespace

nb::dict to_fields(const PoolStats& stats) {
  const auto limit = [](size_t bytes) { return bytes == kNoLimit ? nb::none() : nb::cast(bytes); };
  nb::dict fields;
  fields["live_bytes"] = stats.live_bytes;
  fields["peak_live_bytes"] = stats.peak_live_bytes;
  fields["reserved_bytes"] = stats.reserved_bytes;
  fields["peak_reserved_bytes"] = stats.peak_reserved_bytes;
  fields["cached_bytes"] = stats.cached_bytes;
  fields["pending_bytes"] = stats.pending_bytes;
  fields["graph_bytes"] = stats.graph_bytes;
  fields["limit_bytes"] = limit(stats.limit_bytes);
  fields["allocations"] = stats.allocations;
  fields["memory_calls"] = stats.memory_calls;
  fields["fence_calls"] = stats.fence_calls;
  fields["asleep_bytes"] = stats.asleep_bytes;
  fields["host_bytes"] = stats.host_bytes;
  fields["peak_host_bytes"] = stats.peak_host_bytes;
  fields["host_limit_bytes"] = limit(stats.host_limit_bytes);
  return fields;
}

void bind_pool(nb::module_& module) {
  bind_trace(module);
  module.def(
      "to_size", [](nb::handle size, const char* what) { return to_size(size, what); },
      "size"_a.none(), "what"_a);
  module.def("resolve_device", [](const nb::str& name) { return device_name(to_device(name)); });
  module.def("device_count", [](const nb::str& name) {
    const DeviceType type = parse_device(name, 0).type();
    return without_gil([&] { return device_count(type); });
  });
  module.def("device_info",
             [](const nb::str& name) { return info_fields(unwrap(on_device(name, device_info))); });
  module.def("pool_stats",
             [](const nb::str& name) { return to_fields(unwrap(on_device(name, pool_stats))); });
  module.def("pinned_stats", [] { return to_fields(unwrap(without_gil(pinned_stats))); });
  module.def("reset_peak_stats",
             [](const nb::str& name) { check(on_device(name, reset_peak_stats)); });
  module.def("enable_rdma", [](const nb::str& name) { check(on_device(name, enable_rdma)); });
  module.def("enable_peer_access", [](const nb::str& name, const nb::str& peer_name) {
    const Device peer = to_device(peer_name);
    check(on_device(name, [&](Device device) { return enable_peer_access(device, peer); }));
  });
  module.def("expect_small_blocks", detail::expect_small_blocks);
  module.def("trim", [](const nb::str& name) { check(on_device(name, trim)); });
  module.def("set_memory_limit", set_limit<set_memory_limit>, "device"_a, "limit"_a.none());
  module.def("set_host_limit", set_limit<set_host_limit>, "device"_a, "limit"_a.none());
  module.def(
      "set_out_of_memory_handler",
      [](const nb::str& name, const nb::object& handler) {
        nb::object& entry = handler_of(name);
        entry = handler;
        const OutOfMemoryHandler call = handler.is_none() ? nullptr : call_handler;
        check(on_device(
            name, [&](Device device) { return set_out_of_memory_handler(device, call, &entry); }));
      },
      "device"_a, "handler"_a.none());
  module.def("set_throttle", [](const nb::str& name, bool on) {
    check(on_device(name, [&](Device device) { return set_throttle(device, on); }));
  });
  module.def(
      "set_pinned_cache_limit",
      [](nb::handle limit) {
        const size_t bytes = to_limit(limit);
        check(without_gil([&] { return set_pinned_cache_limit(bytes); }));
      },
      "limit"_a.none());
}

}  // namespace millpond::python
