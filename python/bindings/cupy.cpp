// CuPy's allocator. It is written here so that no Python code runs for an allocation or a free.

#include <millpond/detail/adapter_calls.h>
#include <millpond/detail/framework_calls.h>
#include <millpond/pool.h>

#include <atomic>
#include <memory>
#include <optional>

#include "bindings/arguments.h"
#include "bindings/cupy_usage.h"
#include "bindings/errors.h"
#include "bindings/gil.h"
#include "core/sizes.h"

namespace millpond::python {
namespace {

/// That of CuPy's own pool, which textures need.
constexpr size_t kAlignment = 512;
constexpr detail::Framework kCupy = detail::Framework::CuPy;
constexpr uintptr_t kLegacyStream = 1;
constexpr uintptr_t kPerThreadStream = 2;

// Unlike the system's ids, never given to a later thread.
uint64_t this_thread() {
  static std::atomic<uint64_t> count{0};
  thread_local const uint64_t id = ++count;
  return id;
}

/// What `millpond.cupy` passes in.
struct Cupy {
  nb::object get_device;
  nb::object get_current_stream;
  nb::object stream_type;
  nb::object memory_type;
  nb::object pointer_type;
  /// Takes the size, the device, the library's message and the retries so far. Returns to retry.
  /// The message is empty if it is CuPy's own limit that refuses.
  nb::object out_of_memory;
  /// What the null stream stands for.
  uintptr_t null_stream = kLegacyStream;
  nb::object usage_owner;
  CupyUsage* usage = nb::cast<CupyUsage*>(usage_owner);
  nb::str ptr{"ptr"};
  nb::str device_id{"device_id"};

  [[nodiscard]] uintptr_t handle_of(nb::handle stream) const {
    const auto handle = nb::cast<uintptr_t>(nb::getattr(stream, ptr));
    return handle != 0 ? handle : null_stream;
  }

  /// Whether the handle is good while the object lives. A wrapped stream has no known device.
  [[nodiscard]] bool owns_handle(nb::handle stream) const {
    return nb::isinstance(stream, stream_type) &&
           nb::cast<int>(nb::getattr(stream, device_id)) >= 0;
  }
};

/// The owner of one `UnownedMemory`. It keeps its stream from being collected, and so destroyed.
class Block {
 public:
  Block(std::shared_ptr<const Cupy> cupy, DeviceIndex index, nb::object stream)
      : cupy_(std::move(cupy)),
        index_(index),
        stream_(std::move(stream)),
        handle_(cupy_->handle_of(stream_)) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  ~Block() {
    if (data_ == nullptr) {
      return;
    }
    cupy_->usage->of(index_).used -= size_;
    const std::optional<Streams> streams = find_streams();
    const ReleasedGil released;
    const bool covers_current =
        streams && (streams->current == handle_ ||
                    detail::declare_use(data_, index_, to_stream(streams->current)) == Error::Ok);
    if (covers_current && streams->own_is_usable && detail::cover_context(index_) == Error::Ok) {
      (void)deallocate_for(origin_, index_, data_, handle_ != kLegacyStream);
    } else {
      (void)detail::deallocate(data_, index_);
    }
  }

  /// Null, or the message of a refusal that more memory could mend.
  const char* allocate(size_t size) {
    size_ = round_up(std::min(size, SIZE_MAX / 2), kAlignment);
    if (!cupy_->usage->add(index_, size_)) {
      return "";
    }
    const Error error = take_from_pool(size);
    CupyUsage::OfDevice& usage = cupy_->usage->of(index_);
    usage.used -= error == Error::Ok ? 0 : size_;
    usage.held = std::max(usage.held, usage.used);
    if (error == Error::MemoryAllocationFailed) {
      return last_error_message();
    }
    check(error);
    return nullptr;
  }

  [[nodiscard]] uintptr_t data() const { return reinterpret_cast<uintptr_t>(data_); }

  void declare_use(uintptr_t stream) {
    check(without_gil([&] { return detail::declare_use(data_, index_, to_stream(stream)); }));
  }

 private:
  struct Streams {
    /// The freeing thread's. It has probably used the block last, as in `x = x + 1`.
    uintptr_t current;
    /// The block's own handle is sure to be alive, and to mean the same on this thread.
    bool own_is_usable;
  };

  // It may wait for the device, whose host callbacks may be waiting for the GIL.
  Error take_from_pool(size_t size) {
    return without_gil([&] {
      if (const Error error = detail::check_context(index_); error != Error::Ok) {
        return error;
      }
      // Any other stream may have been drawn into a capture by code that CuPy does not see.
      const Result<detail::FrameworkStream> origin =
          handle_ == kLegacyStream ? name_lasting_stream(kCupy, to_stream(handle_))
                                   : name_stream(kCupy, index_, to_stream(handle_));
      origin_ = *origin;
      const Result<void*> data =
          origin.ok() ? allocate_for(origin_, index_, size, kAlignment) : origin.error();
      data_ = *data;
      return data.error();
    });
  }

  // Empty if CuPy cannot be asked, as at exit. A free with no stream is always safe.
  [[nodiscard]] std::optional<Streams> find_streams() const noexcept {
    if (Py_IsInitialized() == 0) {
      return std::nullopt;
    }
    const nb::error_scope exception_in_flight;
    try {
      const nb::object current = cupy_->get_current_stream(index_);
      const bool usable =
          handle_ == kPerThreadStream
              ? thread_ == this_thread()
              : current.is(stream_) || handle_ == kLegacyStream || cupy_->owns_handle(stream_);
      return Streams{current.is(stream_) ? handle_ : cupy_->handle_of(current), usable};
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  std::shared_ptr<const Cupy> cupy_;
  DeviceIndex index_;
  nb::object stream_;
  uintptr_t handle_;
  uint64_t thread_ = this_thread();
  detail::FrameworkStream origin_;
  void* data_ = nullptr;
  size_t size_ = 0;
};

nb::object allocate(const std::shared_ptr<const Cupy>& cupy, size_t size) {
  const auto index = nb::cast<DeviceIndex>(call_python(cupy->get_device));
  auto block = std::make_unique<Block>(cupy, index, call_python(cupy->get_current_stream, index));
  for (int retries = 0; const char* refusal = block->allocate(size); ++retries) {
    call_python(cupy->out_of_memory, size, index, refusal, retries);
  }
  const uintptr_t data = block->data();
  const nb::object owner = nb::cast(block.release(), nb::rv_policy::take_ownership);
  return call_python(cupy->pointer_type,
                     call_python(cupy->memory_type, data, round_up(size, kAlignment), owner, index),
                     0);
}

// Other libraries keep their share of the free memory, unless nothing is live at all.
void give_back(CupyUsage& usage, int index) {
  CupyUsage::OfDevice& own = usage.of(index);
  if (const size_t bytes = excess(std::exchange(own.held, own.used), own.used); bytes != 0) {
    check(without_gil([=] {
      return pool_stats({DeviceType::CUDA, index})->live_bytes == 0
                 ? detail::trim_device(index)
                 : detail::give_back(index, bytes);
    }));
  }
}

}  // namespace

void bind_cupy(nb::module_& module) {
  nb::class_<Block>(module, "CupyBlock").def("declare_use", &Block::declare_use);
  nb::class_<CupyUsage>(module, "CupyUsage")
      .def(nb::init<nb::object>())
      .def("used", [](CupyUsage& usage, int index) { return usage.of(index).used; })
      .def("held", [](CupyUsage& usage, int index) { return usage.of(index).held; })
      .def("forget_limit", [](CupyUsage& usage, int index) { usage.of(index).limit.reset(); })
      .def("give_back", give_back);
  module.def("announce_capture", [](DeviceIndex index) {
    // A device that cannot start has no frees to fence.
    (void)without_gil([&] { return detail::prepare_for_capture(index); });
    detail::announce_capture(true);
  });
  module.def("withdraw_capture", [] { detail::announce_capture(false); });
  module.def("cupy_allocator", [](nb::handle cuda, nb::object out_of_memory, uintptr_t null_stream,
                                  nb::object usage) {
    const auto cupy = std::make_shared<const Cupy>(
        Cupy{cuda.attr("runtime").attr("getDevice"), cuda.attr("get_current_stream"),
             cuda.attr("Stream"), cuda.attr("UnownedMemory"), cuda.attr("MemoryPointer"),
             std::move(out_of_memory), null_stream, std::move(usage)});
    return nb::cpp_function([cupy](size_t size) { return allocate(cupy, size); });
  });
}

}  // namespace millpond::python
