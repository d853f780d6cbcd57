"""The sleep of chosen tensors."""

from __future__ import annotations

import threading
import warnings
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch.multiprocessing.reductions import StorageWeakRef

import millpond
from millpond import _core
from millpond.torch._storages import cuda_storages

# The out-of-memory handler may put others to sleep in the middle of a wake.
_lock = threading.RLock()
# So that tensors can still be woken when the program has dropped their object.
_asleep: dict[StorageWeakRef, Sleep] = {}


class Sleep:
    """Tensors that `sleep` has put to sleep. It does not keep them alive. Thread-safe."""

    def __init__(self) -> None:
        self._freed_bytes = self._kept_bytes = 0
        # By device, until the wake.
        self._naps: dict[int, int] = {}

    @property
    def freed_bytes(self) -> int:
        """The tensors' bytes that have left the device."""
        return self._freed_bytes

    @property
    def kept_bytes(self) -> int:
        """Those that have not: they share a page with another tensor, or are not PyTorch's own."""
        return self._kept_bytes

    def wake(self) -> None:
        """Brings the tensors back at their addresses, and blocks until any work can use them.

        A second call does nothing. After a failure they are still asleep, with nothing lost. Not
        for use during capture.
        """
        with _lock:
            _refuse_capture()
            _exchange(Sleep(), self)

    def __repr__(self) -> str:
        return f"Sleep(freed_bytes={self._freed_bytes}, kept_bytes={self._kept_bytes})"


def sleep(objects: Iterable[object], wake: Sleep | None) -> Sleep:
    if wake is not None and not isinstance(wake, Sleep):
        raise TypeError(f"wake must be what an earlier sleep gave, not {type(wake).__name__}")
    if torch.cuda.get_allocator_backend() != "millpond":
        raise millpond.InvalidStateError(
            "only Millpond's tensors can sleep: call millpond.torch.install() first, or start the "
            "program with `python -m millpond run`"
        )
    storages = cuda_storages(objects)
    if not storages:
        warnings.warn("there is no CUDA tensor in what was put to sleep", stacklevel=3)
    with _lock:
        _refuse_capture()
        keys = [StorageWeakRef(storage) for storage in storages]
        earlier = {_asleep.get(key) for key in keys}
        if earlier - {None} and (len(earlier) > 1 or wake in earlier):
            raise millpond.InvalidStateError(
                "some of these tensors are asleep already; wake them, or leave them out"
            )
        if again := next(iter(earlier), None):
            _exchange(again, wake or Sleep())
            return again

        own = Sleep()
        _asleep.update(dict.fromkeys(keys, own))
        try:
            _begin(own, storages)
            _exchange(own, wake or Sleep())
        except BaseException:
            _undo(own, wake or Sleep())
            raise
        return own


def _undo(own: Sleep, other: Sleep) -> None:
    try:
        _exchange(other, own, only=own._naps)
    except millpond.Error as error:
        raise millpond.InvalidStateError(
            "the sleep did not finish, and its tensors could not be woken again, so do not use "
            "them. Nothing is lost: sleep() of the same tensors gives an object that can wake them"
        ) from error


def _refuse_capture() -> None:
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call, unused-ignore]
        raise millpond.InvalidStateError("tensors cannot sleep or wake during a capture")


def _begin(own: Sleep, storages: list[torch.UntypedStorage]) -> None:
    # A tensor that has been dropped, but still waits for a stream, would hold its pages.
    torch.cuda.empty_cache()
    by_device = defaultdict(list)
    for storage in storages:
        # One that is not PyTorch's own, as from DLPack, may be only a part of its block.
        if storage.resizable():
            by_device[storage.device.index].append((storage.data_ptr(), storage.nbytes()))
        else:
            own._kept_bytes += storage.nbytes()
    for index, blocks in by_device.items():
        own._naps[index], freed = _core.begin_nap(index, blocks)
        own._freed_bytes += freed
        own._kept_bytes += sum(size for _, size in blocks) - freed


def _exchange(leaving: Sleep, returning: Sleep, only: Iterable[int] | None = None) -> None:
    for index in sorted({*leaving._naps, *returning._naps} if only is None else only):
        _core.exchange_naps(index, leaving._naps.get(index, 0), returning._naps.get(index, 0))
        returning._naps.pop(index, None)
    for key, owner in list(_asleep.items()):
        if owner is returning or key.expired():  # type: ignore[no-untyped-call, unused-ignore]
            del _asleep[key]
