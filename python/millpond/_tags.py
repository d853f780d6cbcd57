"""Tags: groups of allocations that have their own pages and figures, and can sleep."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from millpond import _core
from millpond._errors import InvalidArgumentError
from millpond._pool import PoolStats


def set_current_tag(tag: str | None) -> None:
    """Gives the calling thread's later allocations this tag, on every device; None for none.

    A name has 1 to 255 bytes and no control characters, and a process has at most 128. Does not
    block; legal during capture.
    """
    _core.set_current_tag(None if tag is None else _encoded(tag))


def current_tag() -> str | None:
    """The calling thread's tag. Does not block; legal during capture."""
    name = _core.current_tag()
    return None if name is None else name.decode(errors="surrogateescape")


@contextmanager
def tag_scope(tag: str | None) -> Iterator[None]:
    """Sets the calling thread's tag, and puts the earlier one back at the end of the block.

    The tag belongs to the thread and not to a task, so do not `await` inside the block.
    """
    earlier = current_tag()
    set_current_tag(tag)
    try:
        yield
    finally:
        set_current_tag(earlier)


def sleep_tag(device: str, tag: str, contents: Literal["keep", "drop"]) -> None:
    """Waits for all work on the device, then gives back the tag's memory there.

    The contents are kept in host memory, or dropped. Until the wake, the tag's arrays may be freed
    but not touched: that is a fault, as for any unmapped memory. Not for use during capture.
    """
    if contents not in ("keep", "drop"):
        raise InvalidArgumentError(f'the contents must be "keep" or "drop", not {contents!r}')
    _core.sleep_tag(str(device), _encoded(tag), contents == "keep")


def wake_tag(device: str, tag: str) -> None:
    """Brings the memory back at the same addresses, and blocks until any work can use it.

    After a failure the tag is still asleep with nothing lost. Not for use during capture.
    """
    _core.wake_tag(str(device), _encoded(tag))


def tag_stats(device: str, tag: str) -> PoolStats:
    """The tag's share of `pool_stats`. Does not wait for the device; legal during capture."""
    return PoolStats(**_core.tag_stats(str(device), _encoded(tag)))


def _encoded(tag: str) -> bytes:
    if not isinstance(tag, str):
        raise TypeError(f"a tag must be a str, not {type(tag).__name__}")
    # The library would see only the part before it.
    if "\0" in tag:
        raise InvalidArgumentError("a tag cannot have control characters")
    return tag.encode(errors="surrogateescape")
