"""What libraries beside PyTorch take for granted of its allocator."""

import functools
import os
import warnings

from millpond._startup._millpond_imports import after_import
from millpond.torch import _memory_saver
from millpond.torch._build import loaded

_REGISTER_ALL = "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"
# They call cudaIpcGetMemHandle on tensors, unless PyTorch's own settings speak of virtual memory.
_USERS_OF_LEGACY_IPC = [
    "vllm.distributed.device_communicators.custom_all_reduce",
    "sglang.srt.distributed.device_communicators.custom_all_reduce",
]


def prepare() -> None:
    """Starts no CUDA."""
    # PyTorch does the same for its own expandable segments.
    if os.environ.get(_REGISTER_ALL, "").lower() in ("1", "y", "yes", "t", "true"):
        os.environ[_REGISTER_ALL] = "0"
        warnings.warn(
            f"{_REGISTER_ALL} has no effect on Millpond, whose pages move; register a MemPool "
            "that has NCCL's allocator instead",
            stacklevel=3,
        )
    # A rank whose buffer spans two pages leaves NCCL's registration, and the others wait for it.
    if os.environ.get("MILLPOND_VIRTUAL_MEMORY") != "0":
        os.environ.setdefault("NCCL_GRAPH_REGISTER", "0")
    for module in _USERS_OF_LEGACY_IPC:
        after_import(module, _warn_unless_preloaded)
    _memory_saver.prepare()


@functools.cache
def _warn_unless_preloaded() -> None:
    if not loaded("libmillpond_preload") and os.environ.get("MILLPOND_VIRTUAL_MEMORY") != "0":
        warnings.warn(
            "this server's custom all-reduce passes tensors between GPUs by CUDA's legacy IPC. "
            "With more than one GPU, start it with `millpond run --preload`, or pass "
            "--disable-custom-all-reduce",
            stacklevel=1,
        )
