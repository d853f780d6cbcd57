"""Writes a result so that a failure leaves the old one whole."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterable


def write_file(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """Replaces a file only by a whole new one, through any symbolic links.

    What cannot be replaced is written as it is: a device, a pipe, an open descriptor such as
    /dev/stdout, and a file in a folder that takes no new one.
    """
    target = os.path.realpath(os.fsdecode(path))
    folder = os.path.dirname(target)
    exists = os.path.exists(path)
    is_descriptor = os.path.abspath(os.fsdecode(path)).startswith(
        ("/dev/std", "/dev/fd/", "/proc/")
    )
    may_replace = os.access(folder, os.W_OK) and (
        not exists or os.path.isfile(path) and os.access(path, os.W_OK)
    )
    # With a slash at its end, the path can only be a folder's, and opening it says so.
    if is_descriptor or not may_replace or os.fsdecode(path).endswith("/"):
        with open(path, "wb") as file:
            file.writelines(chunks)
        return
    draft = os.path.join(folder, f".millpond-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        if exists:
            # Some file systems have no modes, and refuse.
            with contextlib.suppress(OSError):
                shutil.copymode(target, draft)
        _put_in_place(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _put_in_place(draft: str, target: str) -> None:
    try:
        os.replace(draft, target)
    except OSError as error:
        # A file that is mounted into a container, or another user's in a shared folder.
        if error.errno not in (errno.EBUSY, errno.EPERM):
            raise
        shutil.copyfile(draft, target)
