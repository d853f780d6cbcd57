"""Tags: groups of allocations that have their own pages and figures, and can leave the device."""

import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from millpond import _core
from millpond._errors import InvalidArgumentError
from millpond._pool import PoolStats

_scopes_lock = threading.RLock()
_open_scopes: Counter[tuple[str, str]] = Counter()


def set_current_tag(tag: str | None) -> None:
    """Gives the calling thread's later allocations this tag, on every device; None clears it.

    A name has 1 to 255 bytes and no control characters, and a process has at most 128. Does not
    block; legal during capture.
    """
    _core.set_current_tag(None if tag is None else _encoded(tag))


def current_tag() -> str | None:
    """The calling thread's own tag. Does not block; legal during capture."""
    name = _core.current_tag()
    return None if name is None else name.decode(errors="surrogateescape")


@contextmanager
def tag_scope(tag: str | None, *, all_threads: bool = False) -> Iterator[None]:
    """Sets the calling thread's tag, and puts the earlier one back at the end of the block.

    With `all_threads` it also covers every thread that has no tag of its own, such as a model's
    loaders and autograd's. With None the thread has no tag, not even that of all threads.

    The tag belongs to the thread and not to a task, so do not `await` inside the block. Does not
    block; legal during capture.
    """
    undo = _core.enter_tag_scope(None if tag is None else _encoded(tag), bool(all_threads))
    try:
        yield
    finally:
        undo.leave()


def sleep_tag(device: str, tag: str, contents: Literal["keep", "drop"]) -> None:
    """Waits for all work on the device, then gives back the tag's memory there.

    The contents are kept in host memory, or dropped. Until the wake, the tag's arrays may be freed
    but not touched: that is a fault, as for any unmapped memory. Millpond's own copies and exports
    raise instead, and the sleep waits for those under way on other threads. Warns if the tag has no
    blocks. Not for use during capture.
    """
    keeps = _choice(contents, "the contents", ("keep", "drop")) == 0
    if warning := _core.sleep_tag(str(device), _encoded(tag), keeps):
        warnings.warn(warning.decode(errors="backslashreplace"), stacklevel=2)


def wake_tag(device: str, tag: str) -> None:
    """Brings the memory back at the same addresses, and blocks until any work can use it.

    After a failure the tag is still asleep with nothing lost. Not for use during capture.
    """
    _core.wake_tag(str(device), _encoded(tag))


def tag_stats(device: str, tag: str) -> PoolStats:
    """The tag's share of `pool_stats`. Does not wait for the device; legal during capture."""
    return PoolStats(**_core.tag_stats(str(device), _encoded(tag)))


def move_tag(device: str, tag: str, residence: Literal["device", "host"]) -> None:
    """Waits for all work on the device, then moves the tag's memory, which keeps its addresses.

    Kernels reach it on the host over the link, and its later growth goes there too. No thread may
    launch work that uses the tag meanwhile. A failure loses nothing. Not for use during capture.
    """
    side = _choice(residence, "the residence", ("device", "host"))
    _core.move_tag(str(device), _encoded(tag), side)


def set_tag_overflow(device: str, tag: str, overflow: Literal["never", "new", "all"]) -> None:
    """What of the tag goes to the host, as far as needed, when a request would be refused.

    "new" is only what the tag grows by, which is safe at any time. "all" is also what it has: while
    that is set, no thread may launch work that uses the tag, or allocate with it. Blocks until a
    move that is under way has ended. Legal during capture, in which nothing moves.
    """
    how_much = _choice(overflow, "the overflow", ("never", "new", "all"))
    _core.set_tag_overflow(str(device), _encoded(tag), how_much)


@contextmanager
def overflow_scope(device: str, tag: str) -> Iterator[None]:
    """A part of the program that does not use the tag, in which its overflow is "all".

    When the last such scope ends, its overflow is "new".
    """
    key = _core.resolve_device(str(device)), tag
    with _scopes_lock:
        set_tag_overflow(*key, "all")
        _open_scopes[key] += 1
    try:
        yield
    finally:
        with _scopes_lock:
            _open_scopes[key] -= 1
            if not _open_scopes[key]:
                set_tag_overflow(*key, "new")


def _choice(value: str, what: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        names = " or ".join(f'"{choice}"' for choice in choices)
        raise InvalidArgumentError(f"{what} must be {names}, not {value!r}")
    return choices.index(value)


def _encoded(tag: str) -> bytes:
    if not isinstance(tag, str):
        raise TypeError(f"a tag must be a str, not {type(tag).__name__}")
    # The library would see only the part before it.
    if "\0" in tag:
        raise InvalidArgumentError("a tag cannot have control characters")
    return tag.encode(errors="surrogateescape")
