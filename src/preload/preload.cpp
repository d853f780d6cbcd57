// libmillpond_preload.so: puts the library's hooks in place of the driver's functions, whether a
// program links those or asks dlsym for them.
//
// Every process under `millpond run` has this code, so it needs only the C library. Millpond
// itself, and with it the C++ runtime, is loaded when a program first reaches for the driver. Any
// function here may be called before the constructors have run, or with the loader's lock held, so
// none takes a lock, and threads that race find the same results.

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "backends/hooked_calls.h"

namespace {

using Word = uintptr_t;
using Dlsym = void* (*)(void*, const char*) noexcept;
using FindHook = decltype(&millpond_find_hook);
/// A hooked function takes its arguments in these registers, unless one is a handle of legacy IPC.
using DriverFunction = int (*)(Word, Word, Word, Word, Word, Word);
using IpcHandle = std::array<char, 64>;
using FunctionWithHandle = int (*)(Word, IpcHandle, Word);

constexpr int kNotInitialized = 3;

#if defined(__x86_64__)
constexpr const char* kDlsymVersion = "GLIBC_2.2.5";
#else
constexpr const char* kDlsymVersion = "GLIBC_2.17";
#endif

constexpr std::array kSymbols{
#define MILLPOND_HOOKED(symbol, ...) #symbol,
#include "backends/hooked_calls.inc"
#undef MILLPOND_HOOKED
};

/// What `find` gives, which is kept once it is not null.
template <typename Find>
void* remembered(std::atomic<void*>& known, Find find) {
  void* value = known.load(std::memory_order_acquire);
  if (value == nullptr && (value = find()) != nullptr) {
    known.store(value, std::memory_order_release);
  }
  return value;
}

Dlsym real_dlsym() {
  static constinit std::atomic<void*> known;
  return reinterpret_cast<Dlsym>(
      remembered(known, [] { return dlvsym(RTLD_NEXT, "dlsym", kDlsymVersion); }));
}

/// Null until the program has loaded it.
void* driver() {
  static constinit std::atomic<void*> known;
  return remembered(known, [] { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD); });
}

void* load_millpond() {
  static constinit std::atomic<bool> has_failed;
  if (has_failed) {
    return nullptr;
  }
  void* library = dlopen(MILLPOND_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? real_dlsym()(library, "millpond_find_hook") : nullptr;
  if (function == nullptr && !has_failed.exchange(true)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): per thread in glibc.
    std::fprintf(stderr, "millpond: this program runs without Millpond: %s\n", dlerror());
  }
  return function;
}

/// The driver's function if there is no hook, and null if it has none.
void* hook_for(const char* symbol, const void* caller) {
  static constinit std::atomic<void*> known;
  void* const own = driver() != nullptr ? real_dlsym()(driver(), symbol) : nullptr;
  const auto find_hook =
      reinterpret_cast<FindHook>(own != nullptr ? remembered(known, load_millpond) : nullptr);
  void* const hook = find_hook != nullptr
                         ? find_hook(symbol, real_dlsym()(driver(), "cuGetProcAddress_v2"), caller)
                         : nullptr;
  return hook != nullptr ? hook : own;
}

/// The definition that this library's own hides.
[[gnu::noinline]] void* next_definition(const char* symbol) {
  // The search starts after the caller, so this must not become a jump.
  void* volatile found = real_dlsym()(RTLD_NEXT, symbol);
  return found;
}

bool is_in_this_library(const void* address) {
  Dl_info found{};
  Dl_info own{};
  return dladdr(address, &found) != 0 && dladdr(kSymbols.data(), &own) != 0 &&
         found.dli_fbase == own.dli_fbase;
}

// Each way ends with a search, which leaves `dlerror` as the caller expects it.
[[gnu::noinline]] void* find_hooked(void* library, const char* symbol) noexcept {
  void* const found = real_dlsym()(library, symbol);
  if (found == nullptr) {
    return nullptr;
  }
  void* const own = driver() != nullptr ? real_dlsym()(driver(), symbol) : nullptr;
  if (own == nullptr && is_in_this_library(found)) {
    return next_definition(symbol);
  }
  void* const result = found == own ? hook_for(symbol, __builtin_return_address(0)) : found;
  real_dlsym()(library, symbol);
  return result;
}

[[gnu::noinline]] Dlsym choose_dlsym(const void* library, const char* symbol) {
  if (library != RTLD_NEXT && std::strncmp(symbol, "cu", 2) == 0) {
    for (const char* hooked : kSymbols) {
      if (std::strcmp(symbol, hooked) == 0) {
        return find_hooked;
      }
    }
  }
  return real_dlsym();
}

template <typename Function>
Function target_of(const char* symbol, std::atomic<void*>& known, const void* caller) {
  void* target = remembered(known, [=] { return hook_for(symbol, caller); });
  // A program may have stubs of its own, which load the driver.
  return reinterpret_cast<Function>(target != nullptr ? target : next_definition(symbol));
}

}  // namespace

extern "C" {

void* millpond_unhooked_dlsym(void* library, const char* name) noexcept {
  return real_dlsym()(library, name);
}

// The C library tells from the return address who is asking, so this must compile to a jump.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's are reserved.
MILLPOND_API void* dlsym(void* library, const char* symbol) noexcept {
  return choose_dlsym(library, symbol)(library, symbol);
}

#define MILLPOND_FORWARD(Function, symbol, ...)                                         \
  static constinit std::atomic<void*> known;                                            \
  const auto target = target_of<Function>(#symbol, known, __builtin_return_address(0)); \
  return target != nullptr ? target(__VA_ARGS__) : kNotInitialized
#define MILLPOND_HOOKED(symbol, ...)                                        \
  MILLPOND_API int symbol(Word a, Word b, Word c, Word d, Word e, Word f) { \
    MILLPOND_FORWARD(DriverFunction, symbol, a, b, c, d, e, f);             \
  }
#define MILLPOND_HOOKED_WITH_HANDLE(symbol, ...)                \
  MILLPOND_API int symbol(Word a, IpcHandle handle, Word b) {   \
    MILLPOND_FORWARD(FunctionWithHandle, symbol, a, handle, b); \
  }
#include "backends/hooked_calls.inc"
#undef MILLPOND_HOOKED
}
