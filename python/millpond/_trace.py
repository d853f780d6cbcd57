"""Records what the pools are asked for. Both calls wait for no device, and are legal in capture."""

import os

from millpond import _core
from millpond._errors import InvalidArgumentError


def start_trace(path: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> None:
    """Replaces the file, and records each later allocation and its free until `stop_trace` or exit.

    "%p" in the path stands for the process id. `InvalidStateError` if already recording.
    """
    name = os.fsencode(path)
    if b"\0" in name:
        raise InvalidArgumentError("a path cannot have a null byte")
    _core.start_trace(name)


def stop_trace() -> None:
    """Blocks until the file is complete, and raises if any of it could not be written."""
    _core.stop_trace()
