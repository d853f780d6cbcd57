#include "library_memory.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "block.h"

namespace millpond::torch {
namespace {

enum class Caller : uint8_t { kOther, kNameless, kWorkspace, kGenerator };

Caller look_up(const void* address) {
  Dl_info info{};
  if (dladdr(address, &info) == 0 || info.dli_sname == nullptr) {
    return Caller::kNameless;
  }
  const auto has = [name = std::string_view(info.dli_sname)](std::string_view part) {
    return name.find(part) != std::string_view::npos;
  };
  if (!has("N2at")) {
    return Caller::kOther;
  }
  if (has("N2at4cuda") && (has("Workspace") || (has("Blas") && has("Handle")))) {
    return Caller::kWorkspace;
  }
  return has("CUDAGenerator") || has("9CUDAGraph") ? Caller::kGenerator : Caller::kOther;
}

// The loader's search takes a millisecond in PyTorch's libraries.
Caller kind_of(const void* address) {
  static Mutex mutex{LockRank::kTorchHistory};
  static auto* const known = new std::unordered_map<const void*, Caller>;
  {
    const Locked guard(mutex);
    if (const auto found = known->find(address); found != known->end()) {
      return found->second;
    }
  }
  const Caller kind = look_up(address);
  const Locked guard(mutex);
  return known->emplace(address, kind).first->second;
}

}  // namespace

bool is_for_every_model(const void* caller, size_t nbytes) {
  const Caller nearest = kind_of(caller);
  // A generator's state is two tensors of one integer, which are made through the dispatcher.
  const bool may_be_state = nbytes == sizeof(int64_t);
  if (nearest == Caller::kWorkspace || (nearest != Caller::kNameless && !may_be_state)) {
    return nearest == Caller::kWorkspace;
  }
  std::array<void*, 32> frames{};
  auto* const end = frames.begin() + backtrace(frames.data(), may_be_state ? 32 : 8);
  auto* const first = std::find(frames.begin(), end, caller);
  const auto* const named =
      std::find_if(first, end, [](void* each) { return kind_of(each) != Caller::kNameless; });
  return (named != end && kind_of(*named) == Caller::kWorkspace) ||
         (may_be_state &&
          std::any_of(first, end, [](void* each) { return kind_of(each) == Caller::kGenerator; }));
}

}  // namespace millpond::torch
