"""Tells the pool of the captures that CuPy and PyTorch begin, which its allocators cannot see.

To share memory between streams the pool records a device-wide event, and that would break a
capture on any thread. So each adapter watches both libraries, whichever of them it serves.
"""

import functools
import sys
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from millpond import _core, _streams
from millpond._startup._millpond_imports import after_import

_CURRENT_DEVICE = -1

# Each ends an announcement when it is called, or when its owner is collected.
_under_way: dict[Hashable, Callable[[], object]] = {}


def _begin(key: Hashable, index: int, owner: object, begin: Callable[[], Any]) -> Any:
    """`owner` is an object whose end is the capture's end too, or None."""
    _core.announce_capture(index)
    end = _core.withdraw_capture
    try:
        result = begin()
    except BaseException:
        end()
        raise
    # An earlier capture under this key was ended by other means.
    _forget(key)
    _under_way[key] = end if owner is None else weakref.finalize(owner, end)
    return result


def _forget(key: Hashable) -> None:
    if end := _under_way.pop(key, None):
        end()


def _end(key: Hashable, end: Callable[[], Any]) -> Any:
    # Taken first, as another thread may begin under this key as soon as the capture has ended.
    withdraw = _under_way.pop(key, None)
    try:
        return end()
    finally:
        if withdraw is not None:
            withdraw()


def _wrap(owner: object, name: str, around: Callable[..., Any]) -> None:
    """`around` gets the call, ready to make, and its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        first = arguments[0] if arguments else options.get("stream")
        return around(functools.partial(original, *arguments, **options), first)

    setattr(owner, name, wrapper)


def _stream_key(handle: int) -> Hashable:
    return (handle, threading.get_ident()) if handle in (0, _streams.PER_THREAD) else handle


def _watch_cupy() -> None:
    cuda = sys.modules["cupy"].cuda

    def begin(call: Callable[[], Any], stream: Any) -> Any:
        owns_handle = isinstance(stream, cuda.Stream) and stream.device_id != _CURRENT_DEVICE
        owner = stream if owns_handle else None
        return _begin(_stream_key(stream.ptr), stream.device_id, owner, call)

    base = cuda.stream._BaseStream
    _wrap(base, "begin_capture", begin)
    _wrap(base, "end_capture", lambda call, stream: _end(_stream_key(stream.ptr), call))
    _wrap(
        cuda.runtime,
        "streamBeginCapture",
        lambda call, handle: _begin(_stream_key(handle), _CURRENT_DEVICE, None, call),
    )
    _wrap(cuda.runtime, "streamEndCapture", lambda call, handle: _end(_stream_key(handle), call))


def _watch_torch() -> None:
    torch = sys.modules["torch"]

    def begin(call: Callable[[], Any], graph: object) -> Any:
        # Millpond's allocator sees its captures for itself, those begun from C++ too.
        if torch.cuda.get_allocator_backend() == "millpond":
            return call()
        return _begin(("graph", id(graph)), _CURRENT_DEVICE, graph, call)

    if torch.version.cuda is not None:
        graphs = torch.cuda.CUDAGraph
        _wrap(graphs, "capture_begin", begin)
        _wrap(graphs, "capture_end", lambda call, graph: _end(("graph", id(graph)), call))


@functools.cache
def watch(library: str) -> None:
    """From now on, or from its import. Starts no CUDA, and a second call does nothing."""
    after_import(library, {"cupy": _watch_cupy, "torch": _watch_torch}[library])
