"""Memory that grows and shrinks under one pointer."""

from collections.abc import Iterable
from typing import Any, NoReturn

from millpond import _core, _in_flight
from millpond._buffers import BufferView


class GrowableBuffer:
    """Reserves `capacity` bytes of addresses, which may be far more than the device has.

    It starts empty. Its pages come from the device's pool, and belong to the tag that is current
    now. `upload`, `download` and DLPack take it as its present bytes; the other protocols need a
    `view`. The memory lives until the buffer, its views and the arrays made from them are gone.
    Freeing it then waits for all work on the device, so keep it through any capture.
    """

    def __init__(self, capacity: int | str, device: str) -> None:
        self._growable = _core.Growable(str(device), _core.to_size(capacity, "the capacity"))

    @property
    def data(self) -> int:
        """The address of the first byte, which never changes."""
        return self._growable.whole().data

    @property
    def size(self) -> int:
        return self._growable.whole().size

    @property
    def capacity(self) -> int:
        return self._growable.capacity()

    @property
    def device(self) -> str:
        return self._growable.whole().device

    def resize(self, size: int | str) -> None:
        """Keeps the bytes below both sizes; new ones are undefined, and usable on any stream.

        Growth leaves views valid, blocks only when memory is short, and is legal during capture.
        Shrinking may wait for all work on the device, is not for use during capture, and raises
        `InvalidStateError` if a view or an array reaches past `size`. A failure changes nothing.
        """
        _in_flight.forget_finished()
        self._growable.resize(_core.to_size(size, "the size"))

    def view(
        self,
        dtype: object = "uint8",
        shape: int | Iterable[int] | None = None,
        *,
        offset: int | str = 0,
    ) -> BufferView:
        """As `BufferView.view`, of the present bytes. The view does not grow with the buffer."""
        part = BufferView(self._growable.whole()).view(dtype, shape, offset=offset)
        return BufferView(self._growable.lease(part._region), part._dtype)

    def __repr__(self) -> str:
        extent = f"{self.size} of {self.capacity} bytes"
        return f"<millpond.GrowableBuffer {extent} on {self.device} at {self.data:#x}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.view(shape=0).__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        return self.view().__dlpack__(**options)

    def __array__(self, *_arguments: object, **_options: object) -> NoReturn:
        # An array interface never says when its consumer is done, so only a view can have one.
        raise TypeError(f"{self!r} changes size; make the array from its view()")
