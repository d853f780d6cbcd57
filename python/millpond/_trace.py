"""Records what the pools are asked for. Both calls wait for no device, and are legal in capture."""

import os
import warnings

from millpond import _core
from millpond._errors import InvalidArgumentError


def start_trace(
    path: str | bytes | os.PathLike[str] | os.PathLike[bytes], *, stacks: bool = False
) -> None:
    """Replaces the file, and records each later allocation and its free until `stop_trace` or exit.

    "%p" in the path stands for the process id. With `stacks`, each request has its call stack, so
    that `millpond report` can name source lines. `InvalidStateError` if already recording.
    """
    name = os.fsencode(path)
    if b"\0" in name:
        raise InvalidArgumentError("a path cannot have a null byte")
    if stacks and not _core.reads_python_frames:
        message = "Millpond cannot read this interpreter's frames, so it records native stacks"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    _core.start_trace(name, bool(stacks))


def stop_trace() -> None:
    """Blocks until the file is complete, and raises if any of it could not be written."""
    _core.stop_trace()
