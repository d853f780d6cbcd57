// Gives the recorder the Python stack of the thread that allocates. It never takes the GIL, whose
// holder may be waiting for a lock that this thread's caller has.

#include "bindings/stacks.h"

#include "bindings/interpreter_frames.h"

#if MILLPOND_READS_FRAMES

#include <millpond/detail/locks.h>
#include <millpond/detail/stack_calls.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <string>
#include <unordered_map>

namespace millpond::python {
namespace {

using detail::FrameId;

/// A str as it lies in memory. Asking Python for its UTF-8 would change the object.
struct RawText {
  explicit RawText(PyObject* text)
      : width(PyUnicode_KIND(text)),
        bytes(static_cast<const char*>(PyUnicode_DATA(text)),
              static_cast<size_t>(PyUnicode_GET_LENGTH(text)) * width) {}

  /// A byte of a path that Python could not decode becomes that byte again.
  [[nodiscard]] std::string utf8() const {
    std::string out;
    for (size_t at = 0; at < bytes.size() / width; ++at) {
      const Py_UCS4 letter =
          PyUnicode_READ(static_cast<int>(width), bytes.data(), static_cast<Py_ssize_t>(at));
      if (letter < 0x80 || (letter >= 0xDC80 && letter <= 0xDCFF)) {
        out += static_cast<char>(letter);
        continue;
      }
      int more = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
      out += static_cast<char>(0xFF80U >> more | letter >> (6 * more));
      while (more-- > 0) {
        out += static_cast<char>(0x80 | (letter >> (6 * more) & 63));
      }
    }
    return out;
  }

  size_t width;
  std::string_view bytes;
};

/// The frames of the code object at one address. With no GIL it cannot be kept alive, and another
/// may take its place, so all that its frames depend on is compared at each use.
class KnownCode {
 public:
  FrameId frame_at(const PyCodeObject& code, int instruction) {
    const RawText file(code.co_filename);
    const RawText function(function_name(code));
    const std::string_view lines(PyBytes_AS_STRING(code.co_linetable),
                                 static_cast<size_t>(PyBytes_GET_SIZE(code.co_linetable)));
    if (code.co_firstlineno != first_line_ || file.bytes != file_ || function.bytes != function_ ||
        lines != lines_) {
      frames_.clear();
      first_line_ = code.co_firstlineno;
      file_ = file.bytes;
      function_ = function.bytes;
      lines_ = lines;
    }
    FrameId& frame = frames_[instruction];
    if (frame == 0) {
      const int line = std::max(find_line(lines, first_line_, instruction), 0);
      frame = detail::name_frame(file.utf8(), static_cast<uint32_t>(line), function.utf8());
    }
    return frame;
  }

 private:
  int first_line_ = 0;
  std::string file_;
  std::string function_;
  std::string lines_;
  std::unordered_map<int, FrameId> frames_;
};

// Such as one of autograd's. Its native stack would cost ten times as much, and name no line of
// the user's.
FrameId name_frameless_thread() {
  thread_local FrameId frame = 0;
  if (frame == 0) {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    frame = detail::name_frame("", 0, std::string("no Python frame, on thread ") + name.data());
  }
  return frame;
}

class PythonStacks {
 public:
  size_t read(std::span<FrameId> frames) {
    const detail::Locked locked(mutex_);
    if (is_closing_ && pthread_equal(closer_, pthread_self()) == 0) {
      return 0;
    }
    PyThreadState* const thread = PyGILState_GetThisThreadState();
    if (thread == nullptr) {
      return 0;
    }
    size_t count = 0;
    walk_frames(*thread, [&](const PyCodeObject& code, int instruction) MILLPOND_UNANALYSED {
      frames[count++] = codes_[&code].frame_at(code, instruction);
      return count < frames.size();
    });
    if (count == 0) {
      frames[count++] = name_frameless_thread();
    }
    return count;
  }

  /// The calling thread is about to end the interpreter, which frees the frames of all the others.
  void close() {
    const detail::Locked locked(mutex_);
    is_closing_ = true;
    closer_ = pthread_self();
  }

 private:
  /// Its holder never waits for the GIL.
  detail::Mutex mutex_{detail::LockRank::kLastMutex};
  std::unordered_map<const PyCodeObject*, KnownCode> codes_ MILLPOND_GUARDED_BY(mutex_);
  bool is_closing_ MILLPOND_GUARDED_BY(mutex_) = false;
  pthread_t closer_ MILLPOND_GUARDED_BY(mutex_){};
};

/// Never destroyed, as any thread may allocate until the process ends.
PythonStacks* python_stacks = nullptr;

}  // namespace

bool offer_python_stacks() {
  if (python_stacks == nullptr) {
    const auto start_afresh = [] { python_stacks = new PythonStacks; };
    start_afresh();
    // In a child, the mutex may be held for good.
    pthread_atfork(nullptr, nullptr, start_afresh);
    nb::module_::import_("atexit").attr("register")(
        nb::cpp_function([] { python_stacks->close(); }));
    detail::set_frame_reader([](std::span<FrameId> frames) { return python_stacks->read(frames); });
  }
  return true;
}

}  // namespace millpond::python

#else

bool millpond::python::offer_python_stacks() { return false; }

#endif
