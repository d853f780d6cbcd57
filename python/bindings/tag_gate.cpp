#include "bindings/tag_gate.h"

#include <millpond/detail/tag_calls.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <string_view>
#include <thread>
#include <vector>

#include "bindings/errors.h"
#include "bindings/gil.h"
#include "bindings/module.h"

namespace millpond::python {
namespace {

struct Claim {
  const TagClaims* owner;
  Device device;
  std::string_view tag;
  bool closes;
  /// A forked child has the claims of threads that it lacks.
  pid_t process = getpid();
  std::thread::id thread = std::this_thread::get_id();
};

// Never destroyed, as daemon threads outlive static objects.
std::vector<Claim>& claims() {
  static auto* const all = new std::vector<Claim>;
  return *all;
}

// The thread's own claims cannot end while it waits.
bool has_rival(Device device, std::string_view tag, bool closes) {
  return std::ranges::any_of(claims(), [&](const Claim& claim) {
    return claim.closes == closes && claim.device == device && claim.tag == tag &&
           claim.thread != std::this_thread::get_id() && claim.process == getpid();
  });
}

detail::TagOfAddress awake_tag(const void* address) {
  const detail::TagOfAddress tag = detail::tag_of_address(address);
  if (tag.name != nullptr && (tag.is_asleep || has_rival(tag.device, tag.name, true))) {
    raise_error(Error::InvalidState,
                std::string("the tag \"") + tag.name + "\" " +
                    (tag.is_asleep ? "is asleep; wake it first"
                                   : "is being put to sleep or moved by another thread"));
  }
  return tag;
}

}  // namespace

void require_awake(const void* address) { awake_tag(address); }

TagClaims::~TagClaims() {
  std::erase_if(claims(), [this](const Claim& claim) { return claim.owner == this; });
}

void TagClaims::use(uintptr_t address) {
  const detail::TagOfAddress tag = awake_tag(reinterpret_cast<const void*>(address));
  const auto is_it = [&](const Claim& claim) {
    return claim.owner == this && claim.device == tag.device && claim.tag == tag.name;
  };
  if (tag.name != nullptr && std::ranges::none_of(claims(), is_it)) {
    claims().push_back({this, tag.device, tag.name, false});
  }
}

void TagClaims::close(Device device, const char* tag) {
  claims().push_back({this, device, tag, true});
  while (has_rival(device, tag, false)) {
    without_gil([] { std::this_thread::sleep_for(std::chrono::microseconds(200)); });
    if (in_python(PyErr_CheckSignals) != 0) {
      throw nb::python_error();
    }
  }
}

}  // namespace millpond::python
