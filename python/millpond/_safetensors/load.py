"""Loads a checkpoint's tensors, each into an allocation of its own."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from millpond import _core, _streams
from millpond._buffers import BufferView, DeviceMemoryBuffer
from millpond._copies import Path, wait_for
from millpond._file_queue import FileCopy, FileQueue
from millpond._safetensors.checkpoint import find_shards
from millpond._safetensors.header import Entry

_T = TypeVar("_T")

# Fewer bytes are not worth a slice of their own while more are being allocated.
_FEWEST_BYTES = 32 << 20
_LARGEST_SMALL_BLOCK = 1 << 20
_QUIET_SECONDS = 0.5


def load_safetensors(
    path: Path, device: str, *, names: Iterable[str] | None = None
) -> dict[str, BufferView]:
    """The tensors of a safetensors file, or of a sharded checkpoint by its folder or its index.

    `names` chooses some. Each view owns a block of the pool, under the calling thread's tag, and
    may be used at once on any stream. The copies come after the work on the legacy default stream,
    and the call blocks until they are done. A failure frees all that was loaded. Not legal during
    capture.
    """
    device = DeviceMemoryBuffer(0, device).device

    def allocate(entry: Entry) -> tuple[BufferView, int]:
        view = DeviceMemoryBuffer(entry.size, device).view(entry.dtype, entry.shape)
        return view, view.data

    return load(path, names, device, _streams.LEGACY, allocate)


def load(
    path: Path,
    names: Iterable[str] | None,
    device: str,
    stream: int,
    allocate: Callable[[Entry], tuple[_T, int]],
) -> dict[str, _T]:
    """`allocate` gives a tensor and its address, which may be used after the work on `stream`."""
    shards = find_shards(os.fsdecode(path), names)
    tensors: dict[str, _T] = {}
    sizes = [entry.size for shard in shards for entry in shard.entries]
    copier = _Copier(device, stream, sum(sizes))
    try:
        _core.expect_small_blocks(sum(size for size in sizes if size <= _LARGEST_SMALL_BLOCK))
        for shard in shards:
            file = os.fsencode(shard.path)
            for entry in shard.entries:
                tensors[entry.name], address = allocate(entry)
                if entry.size:
                    copier.add(address, file, entry, tensors[entry.name])
        copier.finish()
        for shard in shards:
            shard.require_unchanged()
    except BaseException:
        # The traceback would keep them.
        tensors.clear()
        raise
    finally:
        _core.expect_small_blocks(0)
        copier.close()
    return tensors


class _Slice:
    """Copies that are made on a thread of their own."""

    def __init__(self, queue: FileQueue) -> None:
        self.done = threading.Event()
        self.error: BaseException | None = None
        self._queue, self._taken, self._lock = queue, queue.take_slice(), threading.Lock()

    def start(self) -> None:
        try:
            threading.Thread(target=self._run, name="millpond-load").start()
        except RuntimeError:
            # Some Pythons start no thread once the main one has returned.
            self._run()

    def cancel(self) -> None:
        """Waits if it is running. If that is interrupted too, it still holds what it writes to."""
        with self._lock:
            self._taken.clear()

    def _run(self) -> None:
        try:
            with self._lock:
                self._queue.copy(self._taken)
        except BaseException as error:
            self.error = error
        self.done.set()


class _Copier:
    """Copies while the calling thread, whose tag and stream count, goes on allocating."""

    def __init__(self, device: str, stream: int, total_bytes: int) -> None:
        wait_for(device, stream, _streams.LEGACY)
        self._queue, self._stream = FileQueue(device), stream
        self._total_bytes, self._added_bytes = total_bytes, 0
        self._slice: _Slice | None = None
        self._began, self._has_shown = time.monotonic(), False

    def add(self, address: int, file: bytes, entry: Entry, tensor: object) -> None:
        self._queue.waiting.append(FileCopy(address, file, entry.offset, entry.size, tensor))
        # A traceback would keep it.
        del tensor
        self._added_bytes += entry.size
        is_ready = self._slice is None or self._slice.done.is_set()
        if is_ready and self._added_bytes - self._queue.copied_bytes >= _FEWEST_BYTES:
            self._finish_slice()
            self._start_slice()

    def finish(self) -> None:
        self._finish_slice()
        while self._queue.waiting:
            self._start_slice()
            self._finish_slice()

    def close(self) -> None:
        self._queue.waiting.clear()
        if self._has_shown:
            self._show("\x1b[K")
        if self._slice is not None:
            self._slice.cancel()

    def _start_slice(self) -> None:
        if self._stream != _streams.LEGACY:
            wait_for(self._queue.device, self._stream)
        self._slice = _Slice(self._queue)
        self._slice.start()

    def _finish_slice(self) -> None:
        if self._slice is not None:
            # With no time-out, a signal that another thread receives would not end the wait.
            while not self._slice.done.wait(0.1):
                self._show_progress()
            if self._slice.error is not None:
                raise self._slice.error
            self._show_progress()

    def _show_progress(self) -> None:
        if time.monotonic() - self._began > _QUIET_SECONDS:
            self._show(
                f"Loading: {self._queue.copied_bytes >> 20} of {self._total_bytes >> 20} MiB"
            )

    def _show(self, line: str) -> None:
        # Programs close their standard error, or put a mere logger in its place.
        with suppress(AttributeError, ValueError, OSError):
            if sys.stderr.isatty():
                self._has_shown = True
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
