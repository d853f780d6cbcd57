// Nothing here may call dladdr, dlopen or backtrace. They take the lock that is held while a
// library's constructors run, and those may be waiting for a lock of our caller's.

#include "trace/native_frames.h"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "formats/build_id.h"

namespace millpond::trace {
namespace {

struct Calls {
  std::array<uintptr_t, kMostFrames> addresses;
  size_t count = 0;
};

_Unwind_Reason_Code add_call(_Unwind_Context* context, void* argument) {
  Calls& calls = *static_cast<Calls*>(argument);
  int is_exact = 0;
  if (const uintptr_t address = _Unwind_GetIPInfo(context, &is_exact); address != 0) {
    // A return address may belong to the line after the call.
    calls.addresses[calls.count++] = is_exact != 0 ? address : address - 1;
  }
  return calls.count < kMostFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

uint64_t count_unloads() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* result) {
        *static_cast<uint64_t*>(result) = module->dlpi_subs;
        return 1;
      },
      &count);
  return count;
}

struct ModuleSearch {
  uintptr_t address = 0;
  uintptr_t base = 0;
  const char* name = nullptr;
  std::span<const ElfW(Phdr)> segments;
};

int take_if_it_holds(dl_phdr_info* module, size_t /*size*/, void* argument) {
  auto& search = *static_cast<ModuleSearch*>(argument);
  const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type == PT_LOAD &&
        search.address - module->dlpi_addr - segment.p_vaddr < segment.p_memsz) {
      search = {search.address, module->dlpi_addr, module->dlpi_name, segments};
      return 1;
    }
  }
  return 0;
}

// The address is on this thread's stack, so its module stays loaded meanwhile.
formats::Frame locate(uintptr_t address) {
  ModuleSearch module{address};
  if (dl_iterate_phdr(take_if_it_holds, &module) == 0) {
    return {.function = "(generated code)"};
  }
  formats::Frame frame{.file = *module.name != '\0' ? module.name : "/proc/self/exe",
                       .offset = address - module.base};
  std::error_code error;
  if (std::string whole = std::filesystem::canonical(frame.file, error); !error) {
    frame.file = std::move(whole);
  }
  for (const ElfW(Phdr) & segment : module.segments) {
    if (segment.p_type == PT_NOTE && frame.build_id.empty()) {
      const auto* notes = reinterpret_cast<const char*>(module.base + segment.p_vaddr);
      frame.build_id = formats::find_build_id({notes, segment.p_memsz}, segment.p_align);
    }
  }
  return frame;
}

}  // namespace

size_t NativeFrames::read(std::span<FrameId, kMostFrames> frames) {
  Calls calls;
  _Unwind_Backtrace(add_call, &calls);
  const uint64_t unloads = count_unloads();
  {
    const Locked locked(lock_);
    if (unloads > unloads_) {
      unloads_ = unloads;
      known_.clear();
    }
    for (size_t depth = 0; depth < calls.count; ++depth) {
      const auto known = known_.find(calls.addresses[depth]);
      frames[depth] = known != known_.end() ? known->second : 0;
    }
  }
  for (size_t depth = 0; depth < calls.count; ++depth) {
    if (frames[depth] == 0) {
      frames[depth] = StackTable::instance().add_frame(locate(calls.addresses[depth]));
      const Locked locked(lock_);
      known_[calls.addresses[depth]] = frames[depth];
    }
  }
  return calls.count;
}

}  // namespace millpond::trace
