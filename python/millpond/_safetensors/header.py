"""Reads and checks the list of tensors in one file. The file is not trusted."""

import json
import math
import os
import reprlib
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, BinaryIO, NamedTuple

from millpond._buffers import MOST_DIMENSIONS, MOST_ELEMENTS
from millpond._errors import InvalidArgumentError

LARGEST_JSON = 100_000_000
"""In bytes, as in the format's own reader."""

# The bits of a number in the file, and the dtype that it is given as.
_DTYPES = {
    "BOOL": (8, "bool"),
    "F4": (4, "float4_e2m1fn_x2"),
    "F6_E2M3": (6, "uint8"),
    "F6_E3M2": (6, "uint8"),
    "F8_E4M3": (8, "float8_e4m3fn"),
    "F8_E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "F8_E5M2": (8, "float8_e5m2"),
    "F8_E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "F8_E8M0": (8, "float8_e8m0fnu"),
    "BF16": (16, "bfloat16"),
    "C64": (64, "complex64"),
    **{f"F{bits}": (bits, f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": (bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
}

# What people have in place of the file, by how it starts.
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the weights; run `git lfs pull`",
    b"PK\x03\x04": "a zip archive, such as torch.save writes, and not a safetensors file",
    b"GGUF": "a GGUF file, and not a safetensors file",
    b"<!doctype html": "a web page, which was downloaded in place of the weights",
    b"<!DOCTYPE html": "a web page, which was downloaded in place of the weights",
}

_SHORT = reprlib.Repr()
_SHORT.maxstring = 200
shown = _SHORT.repr
"""Text from a file, cut short and with no control characters."""


class Entry(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int
    """From the start of the file."""
    size: int


class Fault(Exception):
    """What is wrong with a file, without its name."""


@contextmanager
def reading(path: str) -> Iterator[BinaryIO]:
    """Opens a regular file, and adds its name to a `Fault`."""
    try:
        # Opening a pipe would wait for a writer.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise Fault("it is not a regular file")
        with open(path, "rb") as file:
            yield file
    except Fault as fault:
        raise InvalidArgumentError(f"cannot load {shown_path(path)}: {fault}") from None


def shown_path(path: str) -> str:
    return path if path.isprintable() else ascii(path)


def refuse_impostor(start: bytes) -> None:
    for mark, kind in _IMPOSTORS.items():
        if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(mark):
            raise Fault(f"it is {kind}")


def parse_object(text: bytes, what: str) -> dict[str, Any]:
    """The objects inside it are left as tuples of pairs, for `as_dict`."""
    try:
        parsed = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise Fault(f"{what} is not valid JSON: {error}") from None
    if type(parsed) is not tuple:
        raise Fault(f"{what} is not a JSON object")
    return as_dict(parsed)


def as_dict(pairs: Any) -> dict[str, Any]:
    """Empty for anything but an object."""
    if type(pairs) is not tuple:
        return {}
    parsed = dict(pairs)
    if len(parsed) != len(pairs):
        raise Fault(
            f"{shown(Counter(key for key, _ in pairs).most_common(1)[0][0])} is listed twice"
        )
    return parsed


def read_entries(file: BinaryIO) -> list[Entry]:
    """In the order of their bytes, which they cover exactly once."""
    length, start = os.fstat(file.fileno()).st_size, file.read(64)
    data_start = 8 + int.from_bytes(start[:8], "little")
    if data_start > min(length, 8 + LARGEST_JSON):
        refuse_impostor(start)
        if length >= 8 and data_start > 8 + LARGEST_JSON:
            raise Fault(
                f"its header would have {data_start - 8} bytes, and the limit is {LARGEST_JSON}; "
                "it may not be a safetensors file"
            )
        raise Fault(f"it is truncated: it ends inside its header, after {length} bytes")
    file.seek(8)
    header = parse_object(file.read(data_start - 8), "its header")
    header.pop("__metadata__", None)
    entries = [_entry(name, as_dict(fields), data_start) for name, fields in header.items()]
    entries.sort(key=attrgetter("offset", "size"))
    _require_exact_cover(entries, data_start, length)
    return entries


def _entry(name: str, fields: dict[str, Any], data_start: int) -> Entry:
    try:
        kind, shape, (first, end) = fields["dtype"], fields["shape"], fields["data_offsets"]
    except (KeyError, TypeError, ValueError):
        raise Fault(f"tensor {shown(name)} needs a dtype, a shape and two data_offsets") from None
    if type(kind) is not str or kind not in _DTYPES:
        raise Fault(f"tensor {shown(name)} has the unknown dtype {shown(kind)}")
    if type(first) is not int or type(end) is not int or not 0 <= first <= end < 2**63:
        raise Fault(f"tensor {shown(name)} has the impossible offsets {shown([first, end])}")
    if not _is_shape(shape):
        raise Fault(f"tensor {shown(name)} has the impossible shape {shown(shape)}")
    (bits, dtype), size = _DTYPES[kind], end - first
    if (needed := math.prod(shape) * bits) != size * 8:
        raise Fault(
            f"tensor {shown(name)} has {size} bytes, but {kind} of shape {shape} needs "
            + (f"{needed} bits" if needed % 8 else str(needed // 8))
        )
    if bits < 8:
        # Packed numbers are given as bytes, in rows if each row is whole bytes.
        row_bytes, spare_bits = divmod(shape[-1] * bits, 8)
        shape = [size] if spare_bits else [*shape[:-1], row_bytes]
    return Entry(name, dtype, tuple(shape), data_start + first, size)


def _is_shape(shape: Any) -> bool:
    if type(shape) is not list or len(shape) > MOST_DIMENSIONS:
        return False
    span = 1
    for extent in shape:
        if type(extent) is not int or extent < 0 or (span := span * (extent or 1)) > MOST_ELEMENTS:
            return False
    return True


def _require_exact_cover(entries: list[Entry], data_start: int, length: int) -> None:
    end, last = data_start, ""
    for name, _, _, offset, size in entries:
        if offset + size > length:
            raise Fault(
                f"it is truncated, or its offsets are wrong: tensor {shown(name)} ends at byte "
                f"{offset + size}, past the end of the file at {length}"
            )
        if offset < end:
            raise Fault(f"tensors {shown(last)} and {shown(name)} overlap")
        if offset > end:
            raise Fault(f"the {offset - end} bytes before tensor {shown(name)} belong to no tensor")
        end, last = offset + size, name
    if end != length:
        raise Fault(f"its last {length - end} bytes belong to no tensor")
