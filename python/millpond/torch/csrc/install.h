#pragma once

/// Makes Millpond PyTorch's CUDA allocator, for good. False, with nothing changed, if another has
/// already started.
extern "C" [[gnu::visibility("default")]] bool millpond_install_in_torch() noexcept;

/// Gives `copy_` a kernel for CUDA, for good, unless the user wants none. It must have none yet.
/// Returns null, or what is wrong with a setting.
extern "C" [[gnu::visibility("default")]] const char* millpond_stage_torch_copies() noexcept;

/// Makes PyTorch's pinned tensors Millpond's, for good, unless the user wants none. CUDA has not
/// started. Returns null, or what is wrong with a setting.
extern "C" [[gnu::visibility("default")]] const char* millpond_serve_torch_pinned_memory() noexcept;
