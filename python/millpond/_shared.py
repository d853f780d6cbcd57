"""Memory that several processes map."""

from collections.abc import Iterable
from typing import Literal

from millpond import _core, _in_flight
from millpond._buffers import BufferView
from millpond._errors import InvalidArgumentError

Access = Literal["read_write", "read_only"]


class SharedBuffer(BufferView):
    """Bytes that other processes can map, not initialised, for use at once on any stream.

    The memory lasts until its last buffer, view, array and descriptor are gone, whichever process
    made it. Ordering work between processes is up to them. Creating one blocks only when memory
    is short. Freeing it waits for all work on the device, so keep it through any capture.
    """

    def __init__(self, size: int | str, device: str) -> None:
        _in_flight.forget_finished()
        self._adopt(_core.Shared.create(str(device), _core.to_size(size, "the size")))

    @classmethod
    def import_descriptors(
        cls, descriptors: Iterable[int], access: Access = "read_write"
    ) -> "SharedBuffer":
        """Maps what `export_descriptors` gave, read-only if either call asks so.

        The caller still owns the descriptors, and may close them at once.
        """
        buffer = cls.__new__(cls)
        buffer._adopt(_core.Shared.import_descriptors(list(descriptors), _is_read_only(access)))
        return buffer

    def export_descriptors(self, access: Access = "read_write") -> list[int]:
        """New file descriptors, which the caller passes on in order and closes.

        They allow no more than this buffer does. Blocks for Millpond's asynchronous copies of the
        buffer, and for no other work.
        """
        self._finish_copies()
        return self._shared.export_descriptors(_is_read_only(access))

    @property
    def access(self) -> Access:
        return "read_only" if self._region.read_only else "read_write"

    def _adopt(self, shared: _core.Shared) -> None:
        super().__init__(shared.whole())
        self._shared = shared


def _is_read_only(access: Access) -> bool:
    if access not in ("read_write", "read_only"):
        raise InvalidArgumentError(
            f'the access must be "read_write" or "read_only", not {access!r}'
        )
    return access == "read_only"
