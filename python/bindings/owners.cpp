// Growable and shared buffers, as owners of regions.

#include <millpond/detail/locks.h>
#include <millpond/growable_buffer.h>
#include <millpond/shared_buffer.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <set>

#include "bindings/arguments.h"
#include "bindings/errors.h"
#include "bindings/gil.h"
#include "bindings/region.h"

namespace millpond::python {
namespace {

using detail::Locked;
using detail::LockRank;
using detail::Mutex;

// Freeing either buffer waits for the device.
template <typename T>
std::shared_ptr<T> share(T* owned) {
  return {owned, [](T* last) { without_gil_if_held([&] { delete last; }); }};
}

/// A growable buffer that knows how far its views reach, and never shrinks under one.
class Growable {
 public:
  Growable(const nb::str& name, size_t capacity) {
    const Device device = to_device(name);
    state_ = share(
        new State(unwrap(without_gil([&] { return GrowableBuffer::create(capacity, device); }))));
  }

  [[nodiscard]] size_t capacity() const { return state_->buffer().capacity(); }

  /// All present bytes. It does not hold off a shrink until it has been through `lease`.
  [[nodiscard]] Region whole() const {
    return Region::of_bytes(state_, state_->buffer().data(), state_->size(),
                            state_->buffer().device());
  }

  [[nodiscard]] Region lease(Region part) const {
    const size_t end = part.size + static_cast<size_t>(static_cast<char*>(part.data) -
                                                       static_cast<char*>(state_->buffer().data()));
    const std::optional<ViewEnd> entry = state_->add_view(end);
    if (!entry) {
      raise_error(Error::InvalidState, "another thread has shrunk the buffer below this view");
    }
    part.owner = {part.data,
                  [state = state_, entry = *entry](const void*) { state->remove_view(entry); }};
    return part;
  }

  void resize(size_t size) {
    size_t reach = 0;
    check(without_gil([&] { return state_->resize(size, reach); }));
    if (reach > size) {
      raise_error(Error::InvalidState,
                  "cannot shrink to " + std::to_string(size) + " bytes: a view, or an array made " +
                      "from one, still covers the buffer up to byte " + std::to_string(reach));
    }
  }

 private:
  using ViewEnd = std::multiset<size_t>::iterator;

  class State {
   public:
    explicit State(GrowableBuffer buffer) : buffer_(std::move(buffer)) {}

    /// Only for what no resize changes.
    [[nodiscard]] const GrowableBuffer& buffer() const { return buffer_; }

    [[nodiscard]] size_t size() {
      const Locked locked(lock_);
      return size_;
    }

    /// Empty if the buffer no longer reaches `end`.
    std::optional<ViewEnd> add_view(size_t end) {
      const Locked locked(lock_);
      return end <= size_ ? std::optional(view_ends_.insert(end)) : std::nullopt;
    }
    void remove_view(ViewEnd entry) {
      const Locked locked(lock_);
      view_ends_.erase(entry);
    }

    /// Sets `reach` to the end of the furthest view, and does nothing if that is past `size`.
    Error resize(size_t size, size_t& reach) {
      const Locked one_at_a_time(resizing_);
      {
        const Locked locked(lock_);
        reach = view_ends_.empty() ? 0 : *view_ends_.rbegin();
        if (reach > size) {
          return Error::Ok;
        }
        size_ = std::min(size_, size);
      }
      const Error error = buffer_.resize(size);
      const Locked locked(lock_);
      size_ = buffer_.size();
      return error;
    }

   private:
    GrowableBuffer buffer_;
    /// Taken only without the GIL, as its holder may wait for the device.
    Mutex resizing_{LockRank::kPythonResize};
    /// Never held while waiting for anything.
    Mutex lock_{LockRank::kLastMutex};
    /// What a new view may cover.
    size_t size_ MILLPOND_GUARDED_BY(lock_) = 0;
    std::multiset<size_t> view_ends_ MILLPOND_GUARDED_BY(lock_);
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
