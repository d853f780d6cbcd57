"""Puts CuPy's arrays on Millpond's pool, which PyTorch and Millpond's own buffers share."""

import gc
import os
from typing import Any

import cupy

import millpond
from millpond import _captures, _core, _cupy_pool, _in_flight, _streams

__all__ = ["declare_use", "install"]

_CUDA_ERROR_MEMORY_ALLOCATION = 2


def install(*, pinned: bool = False) -> None:
    """Makes CuPy allocate from Millpond, on every device and thread, in its current stream's order.

    It may be called at any time outside capture. Existing arrays stay in CuPy's pool, whose unused
    memory is given back now. With `pinned`, CuPy's pinned host memory comes from Millpond too.

    Raises:
        millpond.NotFoundError: There is no GPU, or this build of Millpond has no CUDA.
    """
    if millpond.device_count("cuda") == 0:
        millpond.device_info("cuda")  # Raises, with the cause.
    _set_allocator()
    cupy.get_default_memory_pool().free_all_blocks()
    if pinned:
        cupy.cuda.set_pinned_memory_allocator(_allocate_pinned)
        cupy.get_default_pinned_memory_pool().free_all_blocks()


def declare_use(array: Any, stream: _streams.Stream) -> None:
    """Keeps the array's memory from reuse until the work now queued on `stream` has ended.

    Needed for a stream that is neither the one the array was made on nor current when it is
    dropped. Does not block; legal during capture.
    """
    if not isinstance(array, cupy.ndarray):
        raise TypeError(f"expected a cupy.ndarray, not {type(array).__name__}")
    block = getattr(array.data.mem, "_owner", None)
    if not isinstance(block, _core.CupyBlock):
        raise millpond.InvalidArgumentError("the array was not allocated by millpond.cupy")
    is_null = isinstance(stream, cupy.cuda.Stream) and stream.ptr == 0
    block.declare_use(_null_stream() if is_null else _streams.handle_of(stream))


def _set_allocator() -> None:
    """All that `run` does at the import, when CuPy has no memory yet. It starts no CUDA."""
    _captures.watch("cupy")
    _captures.watch("torch")
    _cupy_pool.warn_of_hooks()
    usage = _cupy_pool.default_pool().usage
    cupy.cuda.set_allocator(_core.cupy_allocator(cupy.cuda, _out_of_memory, _null_stream(), usage))


def _null_stream() -> int:
    per_thread = int(os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0"))
    return _streams.PER_THREAD if per_thread else _streams.LEGACY


def _out_of_memory(size: int, index: int, breakdown: str, retries: int) -> None:
    """Returns for another try, or raises."""
    if retries == 0:
        # As CuPy's own pool does: arrays in dead cycles may be what fills the device.
        gc.collect()
        _in_flight.forget_finished()
        return
    if not breakdown:
        pool = _cupy_pool.default_pool()
        raise cupy.cuda.memory.OutOfMemoryError(size, pool.used_bytes(), pool.get_limit())
    stats = millpond.pool_stats(f"cuda:{index}")
    error = cupy.cuda.memory.OutOfMemoryError(size, stats.live_bytes, stats.limit_bytes or 0)
    error.args = (breakdown,)
    raise error


class _PinnedMemory:
    """What `PinnedMemoryPointer` needs of its memory."""

    def __init__(self, size: int) -> None:
        self._buffer = millpond.HostMemoryBuffer(size, "cuda", alignment=512)
        self.ptr = self._buffer.data
        self.size = size

    def __int__(self) -> int:
        return self.ptr


def _allocate_pinned(size: int) -> Any:
    try:
        return cupy.cuda.PinnedMemoryPointer(_PinnedMemory(size), 0)
    except millpond.OutOfMemoryError as error:
        # On this error alone, CuPy falls back to a copy from pageable memory.
        raise cupy.cuda.runtime.CUDARuntimeError(_CUDA_ERROR_MEMORY_ALLOCATION) from error
