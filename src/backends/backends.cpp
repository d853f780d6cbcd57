#include "backends/backends.h"

#define MILLPOND_BACKEND(type, folder)           \
  namespace millpond::folder {                   \
  backend::Backend& backend_instance() noexcept; \
  }
#include "backends/list.inc"
#undef MILLPOND_BACKEND

namespace millpond::backends {

backend::Backend* find_backend(DeviceType type) noexcept {
#define MILLPOND_BACKEND(listed, folder) \
  if (type == DeviceType::listed) {      \
    return &folder::backend_instance();  \
  }
#include "backends/list.inc"
#undef MILLPOND_BACKEND
  return nullptr;
}

Error no_backend(DeviceType type) noexcept {
  if (type == DeviceType::CUDA) {
    return fail(Error::NotFound, "this build of Millpond was made without the CUDA toolkit");
  }
  return fail(Error::InvalidArgument, "%d is no device type", static_cast<int>(type));
}

bool is_forked(DeviceType type) noexcept {
  const backend::Backend* found = find_backend(type);
  return found != nullptr && found->is_forked();
}

}  // namespace millpond::backends
