"""The asynchronous copies that may still be running, so that later uses can wait for them.

Copies are known by their addresses, so this serves memory of any owner.
"""

import os
import threading
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from millpond import _core

NOTHING = range(0)


class _Copy(NamedTuple):
    reads: range
    writes: range
    end: "_core.Event"
    keeps: object


# By device and stream id, since handles are reused. Each queue finishes in order.
_queues: dict[tuple[str, int], deque[_Copy]] = {}
# A finalizer or a signal handler may copy while its thread holds this.
_lock = threading.RLock()
_inherited: list[object] = []


def overlap(a: range, b: range) -> bool:
    return max(a.start, b.start) < min(a.stop, b.stop)


def add(device: str, stream: int, reads: range, writes: range, keeps: object) -> None:
    """Notes a copy that was just queued, and holds `keeps` until it is seen to have run."""
    stream_id = _core.stream_id(device, stream)
    # A captured copy runs whenever its graph does.
    if stream_id is not None:
        with _lock:
            copy = _Copy(reads, writes, _core.Event(device, stream), keeps)
            _queues.setdefault((device, stream_id), deque()).append(copy)


def finish_before_host(reads: range, writes: range) -> None:
    """Blocks until the host may touch those addresses."""
    if _queues:
        try:
            for end in _conflicts(reads, writes, None):
                end.wait()
        finally:
            forget_finished()


def finish_before_stream(device: str, stream: int, reads: range, writes: range) -> None:
    """Lets work that is queued on `stream` from now on touch those addresses."""
    if not _queues:
        return
    stream_id = _core.stream_id(device, stream)
    if stream_id is None:
        # A capture cannot wait for work outside it.
        finish_before_host(reads, writes)
        return
    for end in _conflicts(reads, writes, (device, stream_id)):
        end.precede(device, stream)
    forget_finished()


def forget_finished() -> None:
    # Dropped after the lock, since that can run other libraries' finalizers.
    finished = []
    with _lock:
        for key, queue in list(_queues.items()):
            while queue and queue[0].end.is_done():
                finished.append(queue.popleft())
            if not queue:
                _queues.pop(key, None)


def _conflicts(
    reads: range, writes: range, skipped: tuple[str, int] | None
) -> Iterator["_core.Event"]:
    """The end of each stream's last copy that must come first."""
    with _lock:
        queues = [list(queue) for key, queue in list(_queues.items()) if key != skipped]
    for queue in queues:
        for copy in reversed(queue):
            if (
                overlap(copy.writes, reads)
                or overlap(copy.writes, writes)
                or overlap(copy.reads, writes)
            ):
                yield copy.end
                break


def _start_afresh() -> None:
    # A forked child must neither ask about its parent's events nor destroy them.
    global _queues, _lock
    _inherited.append(_queues)
    _queues, _lock = {}, threading.RLock()


os.register_at_fork(after_in_child=_start_afresh)
