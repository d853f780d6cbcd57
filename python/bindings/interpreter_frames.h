#pragma once

// All that depends on how a version of CPython lays out its frames. Nothing here needs the GIL,
// changes a reference count or calls the interpreter: while a thread is in a C call its own frames
// stand still, and keep their code objects alive, whose fields here never change.

#include <Python.h>

// A later version, or one without a GIL, is not read until it has been checked.
#if PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED) && !defined(PYPY_VERSION)
#define MILLPOND_READS_FRAMES 1

#if PY_VERSION_HEX < 0x030B0000
#include <frameobject.h>
#else
#define Py_BUILD_CORE
#if PY_VERSION_HEX < 0x030E0000
#include <internal/pycore_frame.h>
#else
#include <internal/pycore_interpframe.h>
#endif
#undef Py_BUILD_CORE
#endif

#include <cstdint>
#include <string_view>

namespace millpond::python {

#if PY_VERSION_HEX < 0x030B0000

/// Calls `visit(code, instruction)` from the innermost frame outwards, for as long as it is true.
template <typename Visit>
void walk_frames(PyThreadState& thread, Visit visit) {
  const PyFrameObject* frame = thread.frame;
  while (frame != nullptr && visit(*frame->f_code, frame->f_lasti)) {
    frame = frame->f_back;
  }
}

inline PyObject* function_name(const PyCodeObject& code) { return code.co_name; }

/// The table has pairs of a length in bytes and a change of line.
inline int find_line(std::string_view table, int line, int instruction) {
  constexpr int8_t kNoLine = -128;
  int end = 0;
  for (size_t at = 0; at + 1 < table.size() && end <= 2 * instruction; at += 2) {
    const auto change = static_cast<int8_t>(table[at + 1]);
    end += static_cast<uint8_t>(table[at]);
    line += change != kNoLine ? change : 0;
  }
  return line;
}

#else

/// Calls `visit(code, instruction)` from the innermost frame outwards, for as long as it is true.
template <typename Visit>
void walk_frames(PyThreadState& thread, Visit visit) {
#if PY_VERSION_HEX < 0x030D0000
  _PyInterpreterFrame* frame = thread.cframe->current_frame;
  const auto code_of = [](_PyInterpreterFrame* each) { return each->f_code; };
#else
  _PyInterpreterFrame* frame = thread.current_frame;
  const auto code_of = _PyFrame_GetCode;
#endif
  // The interpreter's own frames count as incomplete too.
  while (frame != nullptr && (_PyFrame_IsIncomplete(frame) ||
                              visit(*code_of(frame), _PyInterpreterFrame_LASTI(frame)))) {
    frame = frame->previous;
  }
}

inline PyObject* function_name(const PyCodeObject& code) { return code.co_qualname; }

/// PyCode_Addr2Line would read tables that a debugger on another thread may be building.
///
/// Each entry starts with a byte 1kkkknnn, for n + 1 instructions. Kinds 10 to 12 move the line by
/// 0 to 2, and 13 and 14 by the number that follows: six bits a byte, with the sign in the lowest.
inline int find_line(std::string_view table, int line, int instruction) {
  int end = 0;
  for (size_t at = 0; at < table.size() && end <= instruction; ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if (first < 0x80) {
      continue;
    }
    end += (first & 7) + 1;
    const int kind = first >> 3 & 15;
    uint32_t change = kind == 11 ? 2 : kind == 12 ? 4 : 0;
    bool has_more = kind == 13 || kind == 14;
    for (unsigned shift = 0; has_more && shift < 32 && ++at < table.size(); shift += 6) {
      change |= static_cast<uint32_t>(table[at] & 63) << shift;
      has_more = (table[at] & 64) != 0;
    }
    line += static_cast<int>(change >> 1) * ((change & 1) != 0 ? -1 : 1);
  }
  return line;
}

#endif

}  // namespace millpond::python

#else
#define MILLPOND_READS_FRAMES 0
#endif
