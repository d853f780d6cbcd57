// Growable and shared buffers, as owners of regions.

#include <millpond/growable_buffer.h>
#include <millpond/shared_buffer.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "bindings/arguments.h"
#include "bindings/errors.h"
#include "bindings/gil.h"
#include "bindings/region.h"

namespace millpond::python {
namespace {

// Freeing either buffer waits for the device.
template <typename T>
std::shared_ptr<T> share(T* owned) {
  return {owned, [](T* last) { without_gil_if_held([&] { delete last; }); }};
}

/// A growable buffer that knows how far its views reach, and never shrinks under one.
class Growable {
 public:
  Growable(const nb::str& name, size_t capacity) : state_(share(new State)) {
    const Device device = to_device(name);
    state_->buffer = unwrap(without_gil([&] { return GrowableBuffer::create(capacity, device); }));
  }

  [[nodiscard]] size_t capacity() const { return state_->buffer.capacity(); }

  /// All present bytes. It does not hold off a shrink until it has been through `lease`.
  [[nodiscard]] Region whole() const {
    const std::lock_guard guard(state_->lock);
    return Region::of_bytes(state_, state_->buffer.data(), state_->size, state_->buffer.device());
  }

  [[nodiscard]] Region lease(Region part) const {
    const size_t end = part.size + static_cast<size_t>(static_cast<char*>(part.data) -
                                                       static_cast<char*>(state_->buffer.data()));
    std::unique_lock guard(state_->lock);
    if (end > state_->size) {
      guard.unlock();
      raise_error(Error::InvalidState, "another thread has shrunk the buffer below this view");
    }
    const auto entry = state_->view_ends.insert(end);
    guard.unlock();
    part.owner = {part.data, [state = state_, entry](const void*) {
                    const std::lock_guard releasing(state->lock);
                    state->view_ends.erase(entry);
                  }};
    return part;
  }

  void resize(size_t size) {
    size_t reach = 0;
    check(without_gil([&] {
      const std::lock_guard one_at_a_time(state_->resizing);
      std::unique_lock guard(state_->lock);
      reach = state_->view_ends.empty() ? 0 : *state_->view_ends.rbegin();
      if (reach > size) {
        return Error::Ok;
      }
      state_->size = std::min(state_->size, size);
      guard.unlock();
      const Error error = state_->buffer.resize(size);
      guard.lock();
      state_->size = state_->buffer.size();
      return error;
    }));
    if (reach > size) {
      raise_error(Error::InvalidState,
                  "cannot shrink to " + std::to_string(size) + " bytes: a view, or an array made " +
                      "from one, still covers the buffer up to byte " + std::to_string(reach));
    }
  }

 private:
  struct State {
    GrowableBuffer buffer;
    /// Taken only without the GIL, as its holder may wait for the device.
    std::mutex resizing;
    /// Guards the rest, and is never held while waiting for anything.
    std::mutex lock;
    /// What a new view may cover.
    size_t size = 0;
    std::multiset<size_t> view_ends;
  };

  std::shared_ptr<State> state_;
};

class Shared {
 public:
  explicit Shared(Result<SharedBuffer> made)
      : buffer_(share(new SharedBuffer(unwrap(std::move(made))))) {}

  [[nodiscard]] Region whole() const {
    Region region = Region::of_bytes(buffer_, buffer_->data(), buffer_->size(), buffer_->device());
    region.read_only = buffer_->access() == Access::ReadOnly;
    return region;
  }

  [[nodiscard]] std::vector<int> export_descriptors(bool read_only) const {
    return unwrap(without_gil([&] { return buffer_->export_descriptors(to_access(read_only)); }));
  }

  static Shared create(const nb::str& name, size_t size) {
    const Device device = to_device(name);
    return Shared(without_gil([&] { return SharedBuffer::create(size, device); }));
  }

  static Shared import_descriptors(const nb::list& numbers, bool read_only) {
    std::vector<int> descriptors;
    for (const nb::handle number : numbers) {
      descriptors.push_back(static_cast<int>(to_integer(number, "a descriptor", 0, INT32_MAX)));
    }
    return Shared(without_gil(
        [&] { return SharedBuffer::import_descriptors(descriptors, to_access(read_only)); }));
  }

 private:
  static Access to_access(bool read_only) {
    return read_only ? Access::ReadOnly : Access::ReadWrite;
  }

  std::shared_ptr<const SharedBuffer> buffer_;
};

}  // namespace

void bind_owners(nb::module_& module) {
  nb::class_<Growable>(module, "Growable")
      .def(nb::init<const nb::str&, size_t>())
      .def("capacity", &Growable::capacity)
      .def("whole", &Growable::whole)
      .def("lease", &Growable::lease)
      .def("resize", &Growable::resize);
  nb::class_<Shared>(module, "Shared")
      .def_static("create", &Shared::create)
      .def_static("import_descriptors", &Shared::import_descriptors)
      .def("whole", &Shared::whole)
      .def("export_descriptors", &Shared::export_descriptors);
}

}  // namespace millpond::python
