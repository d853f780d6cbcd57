"""Stands in for CuPy's default pool, so that its limit and figures cover Millpond's arrays."""

import functools
import warnings
from typing import Any

import cupy

import millpond
from millpond import _core


class DefaultPool(cupy.cuda.MemoryPool):  # type: ignore[misc]
    """Each call is for the current device. `malloc` is still that of CuPy's own pool."""

    def __init__(self, own: Any) -> None:
        super().__init__()
        self._own = own
        self.usage = _core.CupyUsage(own.get_limit)

    def malloc(self, size: int) -> Any:
        return self._own.malloc(size)

    def used_bytes(self) -> int:
        return int(self._own.used_bytes()) + self.usage.used(_device())

    def free_bytes(self) -> int:
        return int(self._own.free_bytes()) + self._free_in_millpond()

    def total_bytes(self) -> int:
        return self.used_bytes() + self.free_bytes()

    def n_free_blocks(self) -> int:
        # Pages move, so all free bytes are as good as one block.
        return int(self._own.n_free_blocks()) + (self._free_in_millpond() > 0)

    def free_all_blocks(self, stream: Any = None) -> None:
        self._own.free_all_blocks(stream=stream)
        self.usage.give_back(_device())

    def get_limit(self) -> int:
        return int(self._own.get_limit())

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        self._own.set_limit(size, fraction)
        self.usage.forget_limit(_device())

    def _free_in_millpond(self) -> int:
        """What CuPy has freed, as far as the pool still has that much."""
        index = _device()
        if (freed := self.usage.held(index) - self.usage.used(index)) <= 0:
            return 0
        stats = millpond.pool_stats(f"cuda:{index}")
        return min(freed, stats.cached_bytes + stats.pending_bytes)


def _device() -> int:
    return int(cupy.cuda.runtime.getDevice())


@functools.cache
def default_pool() -> DefaultPool:
    """Puts it in place at the first call. Starts no CUDA."""
    pool = cupy._default_memory_pool = DefaultPool(cupy.get_default_memory_pool())
    return pool


@functools.cache
def warn_of_hooks() -> None:
    """From now on, at the first use of a memory hook."""
    hooks = cupy.cuda.MemoryHook
    enter = hooks.__enter__

    def warn_and_enter(hook: object) -> Any:
        hooks.__enter__ = enter
        warnings.warn(
            "CuPy's memory hooks see none of the arrays that Millpond serves; "
            "record them with `millpond run --trace FILE --stacks`",
            stacklevel=2,
        )
        return enter(hook)

    hooks.__enter__ = warn_and_enter
