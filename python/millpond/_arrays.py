"""Finds the memory of any library's array, through whichever protocol it has."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from millpond import _core, _streams
from millpond._buffers import DLPACK_CPU, DLPACK_CUDA, BufferView
from millpond._errors import InvalidArgumentError
from millpond._growable import GrowableBuffer

_DLPACK_PINNED = 3
_DLPACK_MANAGED = 13
_PROTOCOLS = ("__array_interface__", "__dlpack__", "__cuda_array_interface__")


@dataclass(slots=True)
class Memory:
    """Borrowed bytes."""

    data: int
    size: int
    device: str = "cpu"
    writable: bool = True
    dense: bool = True
    holds_objects: bool = False
    keeps: object = None
    """What keeps the address valid."""
    producer: int | None = None
    """The stream that `__cuda_array_interface__` named, if it is not the borrower's own."""

    @property
    def span(self) -> range:
        return range(self.data, self.data + self.size)

    def check(self, role: str, written: bool) -> None:
        if not self.dense:
            raise InvalidArgumentError(f"the {role} is not contiguous in C order")
        if self.holds_objects:
            raise InvalidArgumentError(f"the {role} holds Python objects, not plain data")
        if written and not self.writable:
            raise InvalidArgumentError(f"the {role} is read-only")


def borrow(array: Any, role: str, stream: int) -> Memory:
    """For an array on a GPU, also makes `stream` wait for the work that its library has pending."""
    if isinstance(array, GrowableBuffer):
        array = array.view()
    if isinstance(array, BufferView):
        writable = not array._region.read_only
        return Memory(array.data, array.size, array.device, writable, keeps=array)
    try:
        view = memoryview(array)
    except Exception as refusal:
        # Some types have the protocol, and refuse it for GPU memory or for certain dtypes.
        if not isinstance(refusal, TypeError) and not any(hasattr(array, p) for p in _PROTOCOLS):
            raise
    else:
        return _from_memoryview(view)
    if isinstance(interface := getattr(array, "__array_interface__", None), Mapping):
        return _from_interface(array, interface, role)
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        return _from_dlpack(array, role, stream)
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return _from_cuda_interface(array, interface, role, stream)
    raise TypeError(
        f"the {role} needs the buffer protocol, DLPack or __cuda_array_interface__, "
        f"which this {type(array).__name__} lacks"
    )


def _from_memoryview(view: memoryview) -> Memory:
    return Memory(
        _core.address_of(view),
        view.nbytes,
        writable=not view.readonly,
        dense=view.c_contiguous,
        # A structure's format has the names of its fields between colons.
        holds_objects="O" in view.format and "O" in "".join(view.format.split(":")[::2]),
        keeps=view,
    )


def _from_dlpack(array: Any, role: str, stream: int) -> Memory:
    kind, index = array.__dlpack_device__()
    if kind in (DLPACK_CPU, _DLPACK_PINNED):
        device, capsule = "cpu", _export(array, None)
    elif kind in (DLPACK_CUDA, _DLPACK_MANAGED):
        device = _core.resolve_device(f"cuda:{index}")
        # Producers take their pending work, and the default streams, from the current device.
        capsule = _core.call_on_device(device, lambda: _export(array, stream))
    else:
        raise InvalidArgumentError(f"the {role} is on DLPack device type {int(kind)}, not on CUDA")
    data, bits, shape, strides, writable = _core.read_dlpack(capsule)
    size = (math.prod(shape) * bits + 7) // 8
    return Memory(data, size, device, writable, _is_dense(shape, strides, 1), keeps=capsule)


def _export(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:
        return array.__dlpack__(stream=stream)
    except BufferError:
        # PyTorch refuses the per-thread stream, which waits for the legacy one in any case.
        if stream != _streams.PER_THREAD:
            raise
        return _export(array, _streams.LEGACY)


def _from_interface(array: object, interface: Mapping[str, Any], role: str) -> Memory:
    typestr = re.match(r"[<>|=](\w)(\d*)", interface["typestr"])
    if not typestr or not isinstance(interface.get("data"), tuple):
        raise InvalidArgumentError(f"the {role}'s array interface gives no address or no type")
    if interface.get("mask") is not None:
        raise InvalidArgumentError(f"the {role} has a mask")
    item_size = int(typestr[2] or 0) * (4 if typestr[1] == "U" else 1)
    (data, read_only), shape = interface["data"], interface["shape"]
    return Memory(
        data or 0,
        math.prod(shape) * item_size,
        writable=not read_only,
        dense=_is_dense(shape, interface.get("strides"), item_size),
        holds_objects=typestr[1] == "O"
        or bool(getattr(getattr(array, "dtype", 0), "hasobject", 0)),
        keeps=array,
    )


def _from_cuda_interface(
    array: object, interface: Mapping[str, Any], role: str, stream: int
) -> Memory:
    memory = _from_interface(array, interface, role)
    current = _core.resolve_device("cuda")
    device = _core.device_of(current, memory.data) if memory.size else current
    if device is None:
        raise InvalidArgumentError(f"the {role}'s address {memory.data:#x} is unknown to CUDA")
    memory.device = device
    if (producer := interface.get("stream")) is not None:
        if (producer := _streams.handle_of(producer)) != stream:
            _core.order_streams(device, producer, stream)
            memory.producer = producer
    return memory


def _is_dense(shape: Sequence[int], strides: Sequence[int] | None, step: int) -> bool:
    if not strides or 0 in shape:
        return True
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent != 1 and stride != step:
            return False
        step *= extent
    return True
