"""Finds the files of a checkpoint, and the wanted tensors in each."""

import errno
import os
import re
import warnings
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from millpond._errors import InvalidArgumentError, InvalidStateError
from millpond._safetensors import header
from millpond._safetensors.header import Entry, Fault, shown, shown_path

_SUFFIX = ".safetensors"
# Both may name a variant, such as fp16.
_INDEX = re.compile(r"\.safetensors\.index(\.[^.]+)?\.json$")
_SHARD = re.compile(r"\d-of-0*(\d+)")


class Shard(NamedTuple):
    path: str
    entries: list[Entry]
    version: tuple[int, ...]

    def require_unchanged(self) -> None:
        if _version(os.stat(self.path)) != self.version:
            raise InvalidStateError(f"{shown_path(self.path)} changed while it was being loaded")


def find_shards(path: str, names: Iterable[str] | None) -> list[Shard]:
    """With `names`, a shard that has none of them need not exist."""
    if isinstance(names, str | bytes):
        raise TypeError(f"names must be a collection of names; for one, write [{names!r}]")
    wanted = None if names is None else dict.fromkeys(names)
    if os.path.isdir(path):
        path = os.path.join(path, _choose_file(path))
    if not path.endswith(".json"):
        shard = _read_shard(path)
        return [shard if wanted is None else _select(shard, wanted, "")]

    shard_of = _read_index(path)
    names_in: dict[str, dict[str, None]] = {}
    for name in shard_of if wanted is None else wanted:
        if name not in shard_of:
            raise InvalidArgumentError(f"{shown_path(path)} lists no tensor {shown(name)}")
        names_in.setdefault(shard_of[name], {})[name] = None
    return [_read_listed(path, file, names_in[file], shard_of) for file in sorted(names_in)]


def _choose_file(folder: str) -> str:
    # Copying from a Mac leaves a hidden twin of each file.
    files = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    for usual in (f"model{_SUFFIX}", f"model{_SUFFIX}.index.json"):
        if usual in files:
            return usual
    indices = [name for name in files if _INDEX.search(name)]
    found = indices or [name for name in files if name.endswith(_SUFFIX)]
    if not found:
        raise FileNotFoundError(errno.ENOENT, f"There is no {_SUFFIX} file in the folder", folder)
    # One shard alone would pass for the whole model.
    shards = [name for name in found if (match := _SHARD.search(name)) and match[1] != "1"]
    if shards and not indices:
        raise InvalidArgumentError(
            f"{shown_path(folder)} has the shard {shown(shards[0])}, but no index of the shards"
        )
    if len(found) > 1:
        what = "several indices" if indices else "several files and no index"
        raise InvalidArgumentError(f"{shown_path(folder)} has {what}; name one of {shown(found)}")
    return found[0]


def _read_index(path: str) -> dict[str, str]:
    with header.reading(path) as file:
        if (size := os.fstat(file.fileno()).st_size) > header.LARGEST_JSON:
            raise Fault(f"it has {size} bytes, and the limit of an index is {header.LARGEST_JSON}")
        text = file.read(size)
        header.refuse_impostor(text[:64])
        pairs = header.parse_object(text, "it").get("weight_map")
        shard_of: dict[str, str] = header.as_dict(pairs)
        if type(pairs) is not tuple or any(type(e) is not str for e in shard_of.values()):
            raise Fault("it has no weight_map that gives each tensor's file, so it is no index")
        # By name alone: the files of a hub's cache are links that lead out of their folder.
        for name in set(shard_of.values()):
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise Fault(f"the shard name {shown(name)} leaves its folder")
            if not name.isprintable() or not name:
                raise Fault(f"{shown(name)} is no name of a shard")
        return shard_of


def _read_listed(index: str, file: str, names: Collection[str], listed: Collection[str]) -> Shard:
    path = os.path.join(os.path.dirname(index), file)
    try:
        shard = _read_shard(path)
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, f"A shard of {index} is missing", path) from None
    if unlisted := [entry.name for entry in shard.entries if entry.name not in listed]:
        warnings.warn(
            f"{shown_path(path)} has tensors that its index does not list, which are not loaded: "
            + shown(unlisted),
            stacklevel=2,
        )
    return _select(shard, names, f", though {shown_path(index)} lists it there")


def _read_shard(path: str) -> Shard:
    with header.reading(path) as file:
        version = _version(os.fstat(file.fileno()))
        return Shard(path, header.read_entries(file), version)


def _select(shard: Shard, names: Collection[str], remark: str) -> Shard:
    entries = [entry for entry in shard.entries if entry.name in names]
    if len(entries) != len(names):
        found = {entry.name for entry in entries}
        absent = next(name for name in names if name not in found)
        raise InvalidArgumentError(
            f"{shown_path(shard.path)} has no tensor {shown(absent)}{remark}"
        )
    return shard._replace(entries=entries)


def _version(about: os.stat_result) -> tuple[int, ...]:
    return about.st_ino, about.st_size, about.st_mtime_ns
