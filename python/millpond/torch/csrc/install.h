#pragma once

/// Makes Millpond PyTorch's CUDA allocator, for good. False, with nothing changed, if another has
/// already started.
extern "C" [[gnu::visibility("default")]] bool millpond_install_in_torch() noexcept;
