"""Devices, and the controls of their pools. All are thread-safe."""

import atexit
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from millpond import _core, _in_flight
from millpond._errors import Error


@dataclass(frozen=True, slots=True, kw_only=True)
class DeviceInfo:
    """What a device is and what its pool can do."""

    name: str
    total_bytes: int
    free_bytes: int
    """What the driver or the operating system has left, outside the pool."""
    virtual_memory: bool
    """The pool runs on virtual memory, and so can move idle pages."""
    fallback_reason: str
    """Why it does not, or ""."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PoolStats:
    """A pool's figures. Reserved and host bytes add up to live, cached, pending and graph bytes."""

    live_bytes: int
    """Held by callers, after rounding."""
    peak_live_bytes: int
    reserved_bytes: int
    """Physical memory that the pool holds on the device."""
    peak_reserved_bytes: int
    cached_bytes: int
    """Free, and known to be idle."""
    pending_bytes: int
    """Freed, behind work that is not yet known to have ended."""
    graph_bytes: int
    """Freed, and kept for a CUDA graph that still exists."""
    limit_bytes: int | None
    allocations: int
    memory_calls: int
    """Driver or system calls that reserve, create, map, unmap or release memory."""
    fence_calls: int
    """Driver calls that record, query or wait for an event."""
    asleep_bytes: int
    """Would be live, or kept for a graph, but for a sleep. It is in no other figure."""
    host_bytes: int = 0
    """Pages of tags that are in host memory, and usable there."""
    peak_host_bytes: int = 0
    host_limit_bytes: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OutOfMemoryReport:
    """Why a request could not be met."""

    device: str
    requested_bytes: int
    device_free_bytes: int
    stats: PoolStats
    retries: int
    """How many times the handler has already asked to retry this request."""


def device_count(device_type: str) -> int:
    """How many "cpu" or "cuda" devices can be used. If none, `device_info` raises with the cause.

    The first call for "cuda" opens the driver. Legal during capture.
    """
    return _core.device_count(str(device_type))


def device_info(device: str) -> DeviceInfo:
    """Starts the device's pool if need be, but takes no memory. Legal during capture."""
    return DeviceInfo(**_core.device_info(str(device)))


def pool_stats(device: str) -> PoolStats:
    """Does not wait for the device; legal during capture."""
    return PoolStats(**_core.pool_stats(str(device)))


def pinned_stats() -> PoolStats:
    """The figures of the pinned host memory that all GPUs share. Legal during capture."""
    return PoolStats(**_core.pinned_stats())


def reset_peak_stats(device: str) -> None:
    """Restarts both peaks from the present figures. Does not block; legal during capture."""
    _core.reset_peak_stats(str(device))


def trim(device: str) -> None:
    """Gives every page with no live block on it back; for a GPU, idle pinned memory too.

    Blocks until the work that may still use freed blocks has ended. Not for use during capture.
    """
    _in_flight.forget_finished()
    _core.trim(str(device))


def set_memory_limit(device: str, limit_bytes: int | str | None) -> None:
    """Caps the pool's reserved bytes; None lifts the cap.

    A pool that holds more is first trimmed, as by `trim`. If it still holds more, this raises
    `InvalidStateError` and the old limit stays.
    """
    _core.set_memory_limit(str(device), limit_bytes)


def set_host_limit(device: str, limit_bytes: int | str | None) -> None:
    """Caps the device's `host_bytes`; None lifts the cap.

    Raises `InvalidStateError` if more is there now. Does not block; legal during capture.
    """
    _core.set_host_limit(str(device), limit_bytes)


def set_out_of_memory_handler(
    device: str, handler: Callable[[OutOfMemoryReport], bool | None] | None
) -> None:
    """Replaces the function that is called when a request is about to fail; None removes it.

    It runs on the allocating thread, which may be one of a library's, and in the middle of that
    library's call. It may free memory or raise the limit, and returns true for another try. An
    exception in it is printed, and the request fails. Does not block; legal during capture.
    """
    if handler is not None and not callable(handler):
        raise TypeError(f"a handler must be callable, not {type(handler).__name__}")

    def call(name: str, size: int, free: int, stats: dict[str, Any], retries: int) -> bool:
        assert handler is not None
        report = OutOfMemoryReport(
            device=name,
            requested_bytes=size,
            device_free_bytes=free,
            stats=PoolStats(**stats),
            retries=retries,
        )
        return bool(handler(report))

    name = _core.resolve_device(str(device))
    _core.set_out_of_memory_handler(name, None if handler is None else call)
    _handled.add(name)


_handled: set[str] = set()


@atexit.register
def _remove_handlers() -> None:
    """Other libraries may allocate once the interpreter is gone."""
    for name in _handled:
        # A forked child has no pool on a GPU.
        with contextlib.suppress(Error):
            _core.set_out_of_memory_handler(name, None)


def set_throttle(device: str, on: bool) -> None:
    """Whether an allocation may wait for a device that is far behind, rather than grow the pool.

    At first only PyTorch's and CuPy's allocations do. Does not block; legal during capture.
    """
    _core.set_throttle(str(device), on)


def set_pinned_cache_limit(limit_bytes: int | str | None) -> None:
    """Caps the pinned memory that is kept after it is freed: 2 GiB at first, and None for no cap.

    If more is kept now, it is given back as by `trim`.
    """
    _core.set_pinned_cache_limit(limit_bytes)


def enable_peer_access(device: str, peer: str) -> None:
    """Lets `peer` read and write the pool's present and future memory on `device`, for good.

    Frees and sleep wait only for `device`. May block; legal during capture.
    """
    _core.enable_peer_access(str(device), str(peer))


def enable_rdma(device: str) -> None:
    """Makes the pool's pages fit for GPUDirect RDMA, for good. They then never move or sleep.

    Raises `InvalidStateError` unless the pool has no live block. Blocks as `trim` does.
    """
    _in_flight.forget_finished()
    _core.enable_rdma(str(device))
