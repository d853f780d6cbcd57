// Joins each hook to the driver's function that it stands in for.

#include <string_view>

#include "backends/cuda/hooks/calls/contexts.h"
#include "backends/cuda/hooks/calls/copies.h"
#include "backends/cuda/hooks/calls/device.h"
#include "backends/cuda/hooks/calls/figures.h"
#include "backends/cuda/hooks/calls/ipc.h"
#include "backends/cuda/hooks/calls/pinned.h"
#include "backends/cuda/hooks/calls/pointers.h"
#include "backends/cuda/hooks/calls/pools.h"
#include "backends/cuda/hooks/calls/streams.h"
#include "backends/cuda/hooks/new_capture_calls.h"
#include "backends/cuda/hooks/registrars.h"
#include "backends/hooked_calls.h"

namespace millpond::cuda::hooks {
namespace {

void* hook_in_place_of(std::string_view name, void* function, cuuint64_t flags);

template <typename... Status>
CUresult look_up(OriginalOf<const char*, void**, int, cuuint64_t, Status...> original,
                 const char* name, void** function, int version, cuuint64_t flags,
                 Status... status) {
  const CUresult result = original(name, function, version, flags, status...);
  if (result == CUDA_SUCCESS && *function != nullptr) {
    *function = hook_in_place_of(name, *function, flags);
  }
  return result;
}

enum class Row : uint8_t {
#define MILLPOND_HOOKED(symbol, ...) row_of_##symbol,
#include "backends/hooked_calls.inc"
#undef MILLPOND_HOOKED
  kCount
};
constexpr auto kRows = static_cast<size_t>(Row::kCount);

/// Null where this driver has no such function.
constinit std::array<std::atomic<void*>, kRows> originals{};

/// Gives a hook the signature of the driver's function.
template <Row kRow, bool kPerThread, auto kHook>
struct Entry;

template <Row kRow, bool kPerThread, typename Function, typename... Arguments,
          CUresult (*kHook)(Original<Function>, Arguments...)>
struct Entry<kRow, kPerThread, kHook> {
  static CUresult call(Arguments... arguments) noexcept {
    static_assert(sizeof...(Arguments) <= 6, "the preloaded library passes on only six");
    void* original = originals[static_cast<size_t>(kRow)].load(std::memory_order_relaxed);
    return kHook({reinterpret_cast<Function>(original),
                  kPerThread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY},
                 arguments...);
  }
  static void* address() { return reinterpret_cast<void*>(call); }
};

struct Hooked {
  std::string_view symbol;
  const char* name;
  int version;
  bool is_per_thread;
  void* (*hook)();
};

constexpr std::array<Hooked, kRows> kHooked{
#define MILLPOND_HOOKED(symbol, name, version, per_thread, ...) \
  Hooked{#symbol, #name, version, per_thread,                   \
         Entry<Row::row_of_##symbol, per_thread, __VA_ARGS__>::address},
#include "backends/hooked_calls.inc"
#undef MILLPOND_HOOKED
};

// By address, so that a later version of a function, with other arguments, is left alone.
void* hook_in_place_of(std::string_view name, void* function, cuuint64_t flags) {
  for (size_t row = 0; row < kRows; ++row) {
    if (originals[row].load(std::memory_order_relaxed) == function) {
      return kHooked[row].hook();
    }
  }
  return hook_for_new_capture_call(name, function,
                                   flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
}

/// False if the driver lacks something that the hooks need.
bool find_originals(PFN_cuGetProcAddress_v12000 lookup) {
  const auto find = [&](const char* name, int version, bool is_per_thread) {
    void* function = nullptr;
    const auto stream = is_per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                      : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
    return lookup(name, &function, version, stream, nullptr) == CUDA_SUCCESS ? function : nullptr;
  };
  for (size_t row = 0; row < kRows; ++row) {
    originals[row] = find(kHooked[row].name, kHooked[row].version, kHooked[row].is_per_thread);
  }
  unhooked.memcpy_peer_per_thread =
      reinterpret_cast<PFN_cuMemcpyPeer_v4000>(find("cuMemcpyPeer", 7000, true));
  unhooked.memcpy_box_peer_per_thread =
      reinterpret_cast<PFN_cuMemcpy3DPeer_v4000>(find("cuMemcpy3DPeer", 7000, true));
  bool has_all =
      unhooked.memcpy_peer_per_thread != nullptr && unhooked.memcpy_box_peer_per_thread != nullptr;
#define MILLPOND_FIND(member, symbol, version)                               \
  has_all &= (unhooked.member = reinterpret_cast<PFN_##symbol##_v##version>( \
                  find(#symbol, version, false))) != nullptr;
  MILLPOND_HOOKS_DRIVER_FUNCTIONS(MILLPOND_FIND)
#undef MILLPOND_FIND
  return has_all;
}

// The caller may hold the loader's lock, so this takes none.
bool attach(void* lookup) {
  enum class State : uint8_t { kNew, kAttached, kRefused };
  static constinit std::atomic<State> state{State::kNew};
  if (state == State::kNew) {
    const bool has_all =
        lookup != nullptr && find_originals(reinterpret_cast<PFN_cuGetProcAddress_v12000>(lookup));
    if (state.exchange(has_all ? State::kAttached : State::kRefused) == State::kNew && !has_all) {
      report(
          fail(Error::NotFound,
               "this program runs without Millpond, which needs a driver for CUDA 12.5 or later"));
    }
  }
  return state == State::kAttached;
}

void* find_hook(std::string_view symbol, void* lookup, const void* caller) noexcept {
  if (!attach(lookup)) {
    return nullptr;
  }
  note_caller(caller);
  for (size_t row = 0; row < kRows; ++row) {
    if (kHooked[row].symbol == symbol && originals[row] != nullptr) {
      return kHooked[row].hook();
    }
  }
  return nullptr;
}

}  // namespace
}  // namespace millpond::cuda::hooks

void* millpond_find_hook(const char* symbol, void* lookup, const void* caller) noexcept {
  return millpond::cuda::hooks::find_hook(symbol, lookup, caller);
}
