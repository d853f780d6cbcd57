"""Buffers, and the views through which other libraries use them with no copy."""

import math
import operator
from collections.abc import Iterable
from typing import Any, NoReturn

from millpond import _core, _dtypes, _in_flight, _streams
from millpond._errors import InvalidArgumentError

DLPACK_CPU = 1
DLPACK_CUDA = 2
_DLPACK_NO_STREAM = -1
MOST_DIMENSIONS = 64
MOST_ELEMENTS = 2**59 - 1


class BufferView(_core.BufferExporter):
    """Memory as a dense array in C order. It comes from a buffer, or from `view`.

    All views have DLPack. Those on a GPU also have `__cuda_array_interface__`, and the others the
    buffer protocol. Each export comes after the asynchronous copies that touch the view: DLPack on
    a GPU makes the consumer's stream wait for them, and the rest block. The memory lives until the
    last view and the last array made from one are gone. While its tag sleeps, an export raises
    `InvalidStateError`.
    """

    def __init__(self, region: _core.Region, dtype: _dtypes.Dtype = _dtypes.BYTE) -> None:
        if not isinstance(region, _core.Region):
            raise TypeError("a BufferView comes from a buffer's view()")
        if hasattr(self, "_region"):
            raise TypeError("a view cannot be given other memory, as exports may point into it")
        self._region = region
        self._dtype = dtype

    @property
    def data(self) -> int:
        """The address of the first byte; 0 in an empty buffer."""
        return self._region.data

    @property
    def size(self) -> int:
        """In bytes."""
        return self._region.size

    @property
    def device(self) -> str:
        """Such as "cuda:0", or "cpu" for all that the host can address."""
        return self._region.device

    @property
    def dtype(self) -> str:
        return self._dtype.name

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._region.shape)

    def view(
        self,
        dtype: object = "uint8",
        shape: int | Iterable[int] | None = None,
        *,
        offset: int | str = 0,
    ) -> "BufferView":
        """The bytes from `offset` on as an array; with no shape, all of them in one dimension.

        `dtype` is a name such as "float32", or a dtype of NumPy, CuPy or PyTorch.
        """
        element = _dtypes.find(dtype)
        start = _core.to_size(offset, "the offset")
        room = self.size - start
        if room < 0:
            raise InvalidArgumentError(f"offset {start} is past the end of {self.size} bytes")
        if (self.data + start) % element.size:
            raise InvalidArgumentError(f"offset {start} is not aligned for {element.name}")
        if shape is None:
            if room % element.size:
                raise InvalidArgumentError(f"{room} bytes are no whole number of {element.name}")
            shape = room // element.size
        extents = _to_extents(shape)
        if (size := math.prod(extents) * element.size) > room:
            raise InvalidArgumentError(
                f"{element.name} of shape {extents} needs {size} bytes, "
                f"and there are {room} from offset {start}"
            )
        code, lanes = element.dlpack_code, element.lanes
        bits = element.size * 8 // lanes
        region = self._region.view(start, code, bits, lanes, element.format, extents)
        return BufferView(region, element)

    def __repr__(self) -> str:
        name = type(self).__name__
        return (
            f"<millpond.{name} {self.dtype}{list(self.shape)} on {self.device} at {self.data:#x}>"
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        _, _, index = self.device.partition(":")
        return (DLPACK_CUDA, int(index)) if index else (DLPACK_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"a view on {self.device} exports no copy; use upload or download")
        if stream != _DLPACK_NO_STREAM:
            if self.device != "cpu":
                handle = _streams.handle_of(stream)
                _in_flight.finish_before_stream(self.device, handle, _in_flight.NOTHING, self._span)
            elif stream is None:
                self._finish_copies()
            else:
                raise InvalidArgumentError("a view of host memory takes no stream")
        self._region.require_awake()
        return _core.export_dlpack(self._region, max_version is not None and max_version[0] >= 1)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device == "cpu" or not self._dtype.typestr:
            raise AttributeError(f"{self!r} has no __cuda_array_interface__; use DLPack")
        # Not every consumer honours the interface's stream, so none is left to honour.
        self._finish_copies()
        self._region.require_awake()
        return {
            "version": 3,
            "data": (self.data if self.size else 0, self._region.read_only),
            "shape": self.shape,
            "strides": None,
            "typestr": self._dtype.typestr,
            "stream": None,
        }

    def __array__(self, *_arguments: object, **_options: object) -> NoReturn:
        # NumPy gets here only if the buffer protocol failed, and would else wrap the object.
        self._region.require_awake()
        raise TypeError(f"NumPy cannot address {self!r}; use millpond.download")

    def _host_region(self) -> _core.Region:
        """Called by the buffer protocol."""
        if self.device != "cpu":
            raise BufferError(f"the host cannot address {self.device}; use millpond.download")
        self._finish_copies()
        return self._region

    @property
    def _span(self) -> range:
        return range(self.data, self.data + self.size)

    def _finish_copies(self) -> None:
        _in_flight.finish_before_host(_in_flight.NOTHING, self._span)


class DeviceMemoryBuffer(BufferView):
    """Bytes from a device's pool, not initialised, for use at once on any stream.

    Once freed they are not reused until all earlier work on the device has ended, whichever
    streams it is on. Creating one blocks only when memory is short, and is not for use during
    capture. `alignment` is a power of two up to 2 MiB.
    """

    def __init__(self, size: int | str, device: str, *, alignment: int | str = 256) -> None:
        super().__init__(_core.allocate(str(device), *_to_sizes(size, alignment)))


class HostMemoryBuffer(BufferView):
    """Host bytes for fast and asynchronous copies with `device`: pinned, if that is a GPU.

    Once freed they are not reused until all earlier work on every GPU has ended. Creating one may
    block while pages are pinned, and is not for use during capture.
    """

    def __init__(self, size: int | str, device: str, *, alignment: int | str = 256) -> None:
        super().__init__(_core.allocate_host(str(device), *_to_sizes(size, alignment)))


def _to_sizes(size: int | str, alignment: int | str) -> tuple[int, int]:
    # A finished copy may be all that still holds some of the pool.
    _in_flight.forget_finished()
    return _core.to_size(size, "the size"), _core.to_size(alignment, "the alignment")


def _to_extents(shape: int | Iterable[int]) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if any(extent < 0 for extent in extents):
        raise InvalidArgumentError(f"the shape {extents} has a negative extent")
    # Even an empty array has strides, which must not overflow.
    if len(extents) > MOST_DIMENSIONS or math.prod(filter(None, extents)) > MOST_ELEMENTS:
        raise InvalidArgumentError(f"the shape {extents} is too large")
    return extents
