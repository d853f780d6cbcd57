"""Device memory for inference runtimes.

A device is "cpu", "cuda" (the thread's current GPU) or such as "cuda:1". A size is a number of
bytes or a text such as "2GiB". `millpond.torch`, `millpond.cupy` and `millpond.executorch` are
imported at first use, so importing this package starts neither CUDA nor any of them.
"""

import importlib
from typing import TYPE_CHECKING

from millpond import _core
from millpond._buffers import BufferView, DeviceMemoryBuffer, HostMemoryBuffer
from millpond._copies import (
    download,
    download_async,
    download_batch,
    upload,
    upload_async,
    upload_batch,
    upload_file,
    upload_file_batch,
)
from millpond._errors import (
    Error,
    InvalidArgumentError,
    InvalidStateError,
    NotFoundError,
    NotSupportedError,
    OutOfMemoryError,
)
from millpond._growable import GrowableBuffer
from millpond._plan import (
    Plan,
    PlanAlias,
    PlanArena,
    PlanBuffer,
    PlanGap,
    PlanMemory,
    PlanPlacement,
    PlanProblem,
    PlanProgress,
    check_plan,
    plan_memory,
)
from millpond._pool import (
    DeviceInfo,
    OutOfMemoryReport,
    PoolStats,
    device_count,
    device_info,
    enable_peer_access,
    enable_rdma,
    pinned_stats,
    pool_stats,
    reset_peak_stats,
    set_host_limit,
    set_memory_limit,
    set_out_of_memory_handler,
    set_pinned_cache_limit,
    set_throttle,
    trim,
)
from millpond._safetensors.load import load_safetensors
from millpond._shared import SharedBuffer
from millpond._snapshot import SnapshotSummary, convert_snapshot
from millpond._tags import (
    current_tag,
    move_tag,
    overflow_scope,
    set_current_tag,
    set_tag_overflow,
    sleep_tag,
    tag_scope,
    tag_stats,
    wake_tag,
)
from millpond._trace import start_trace, stop_trace

__version__: str = _core.version

__all__ = [
    "BufferView",
    "DeviceInfo",
    "DeviceMemoryBuffer",
    "Error",
    "GrowableBuffer",
    "HostMemoryBuffer",
    "InvalidArgumentError",
    "InvalidStateError",
    "NotFoundError",
    "NotSupportedError",
    "OutOfMemoryError",
    "OutOfMemoryReport",
    "Plan",
    "PlanAlias",
    "PlanArena",
    "PlanBuffer",
    "PlanGap",
    "PlanMemory",
    "PlanPlacement",
    "PlanProblem",
    "PlanProgress",
    "PoolStats",
    "SharedBuffer",
    "SnapshotSummary",
    "check_plan",
    "convert_snapshot",
    "current_tag",
    "device_count",
    "device_info",
    "download",
    "download_async",
    "download_batch",
    "enable_peer_access",
    "enable_rdma",
    "load_safetensors",
    "move_tag",
    "overflow_scope",
    "pinned_stats",
    "plan_memory",
    "pool_stats",
    "reset_peak_stats",
    "set_current_tag",
    "set_host_limit",
    "set_memory_limit",
    "set_out_of_memory_handler",
    "set_pinned_cache_limit",
    "set_tag_overflow",
    "set_throttle",
    "sleep_tag",
    "start_trace",
    "stop_trace",
    "tag_scope",
    "tag_stats",
    "trim",
    "upload",
    "upload_async",
    "upload_batch",
    "upload_file",
    "upload_file_batch",
    "wake_tag",
]

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("cupy", "executorch", "torch"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
