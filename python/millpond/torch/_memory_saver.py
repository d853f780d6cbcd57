"""Stands behind the public calls of `torch_memory_saver`, whose hooks never see the pool's memory.

A region is a tag of the same name, with "/kept" added if its contents are kept. That package lets
a program allocate under a paused name, so such memory gets a further tag, with a number.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import threading
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

import millpond
from millpond import _core
from millpond._startup._millpond_imports import after_import


class _Region(NamedTuple):
    name: str
    keeps: bool


class _ThreadState(threading.local):
    region: _Region | None = None
    is_disabled = False


class _ProcessState:
    region: _Region | None = None
    tag: str | None = None


# A process has only so many tags.
_MOST_TAGS_OF_A_REGION = 8

_lock = threading.RLock()
_process = _ProcessState()
_thread = _ThreadState()
_regions: dict[str, _Region] = {}
# The devices on which each tag is asleep.
_asleep: dict[str, set[str]] = {}


def prepare() -> None:
    """Starts no CUDA."""
    if _is_set("TMS_INIT_ENABLE") and "torch_memory_saver" in os.environ.get("LD_PRELOAD", ""):
        _process.region = _Region("default", _is_set("TMS_INIT_ENABLE_CPU_BACKUP"))
        _choose_tags_again()
        # What its own hook took of other libraries' memory would never be paused, nor be shareable.
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).tms_set_interesting_region(False)
    after_import("torch_memory_saver", _stand_in)


def _stand_in() -> None:
    package: Any = importlib.import_module("torch_memory_saver")
    package.entrypoint._TorchMemorySaverImpl = _Saver
    if package.torch_memory_saver._impl is not None:
        package.torch_memory_saver._impl = _Saver()


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")


def _tag_for(region: _Region) -> str | None:
    plain = region.name + ("/kept" if region.keeps else "")
    names = [plain, *(f"{plain}/{number}" for number in range(2, _MOST_TAGS_OF_A_REGION + 1))]
    with _lock:
        tag = next((each for each in names if not _asleep.get(each)), None)
        if tag is None:
            _warn(f"what is allocated in {region.name!r} during this pause will never be paused")
            return None
        # This checks the name, and makes it known.
        with millpond.tag_scope(tag):
            _regions[tag] = region
    return tag


def _choose_tags_again() -> None:
    with _lock:
        earlier = _process.tag
        _process.tag = None if _process.region is None else _tag_for(_process.region)
        if _process.tag is not None:
            _core.begin_tag_for_all_threads(_process.tag.encode())
        if earlier is not None:
            _core.end_tag_for_all_threads(earlier.encode())
    if _thread.region is not None and not _thread.is_disabled:
        millpond.set_current_tag(_tag_for(_thread.region))


def _tags_of(name: str | None) -> list[str]:
    return [tag for tag, region in _regions.items() if not name or region.name == name]


@contextlib.contextmanager
def _entered(region: _Region | None, is_disabled: bool) -> Iterator[None]:
    earlier = _thread.region, _thread.is_disabled
    try:
        with millpond.tag_scope(None if region is None or is_disabled else _tag_for(region)):
            _thread.region, _thread.is_disabled = region, is_disabled
            yield
    finally:
        _thread.region, _thread.is_disabled = earlier
        _choose_tags_again()


class _Library:
    """The calls of its native library that the package's properties, and its users, make."""

    def __init__(self) -> None:
        self._retains = _is_set("TMS_RETAIN_CPU_BACKUP")

    @property
    def cdll(self) -> _Library:
        return self

    def tms_get_interesting_region(self) -> bool:
        return not _thread.is_disabled and (_thread.region or _process.region) is not None

    def tms_set_interesting_region(self, is_interesting: bool) -> None:
        _thread.is_disabled = not is_interesting
        if not is_interesting:
            _core.enter_tag_scope(None, False)
        elif _thread.region is None and _process.region is not None:
            millpond.set_current_tag(None)
        else:
            _thread.region = _thread.region or _Region("default", False)
            _choose_tags_again()

    def tms_get_retain_cpu_backup(self) -> bool:
        return self._retains

    def tms_set_retain_cpu_backup(self, retains: bool) -> None:
        self._retains = retains

    def tms_set_disk_backup_dir(self, path: bytes) -> None:
        """A region that asks for the disk is warned."""

    def set_memory_margin_bytes(self, size: int) -> None:
        if size:
            _warn("memory_margin_bytes has no effect on Millpond; use millpond.set_memory_limit")


def _warn(text: str) -> None:
    warnings.warn(f"torch_memory_saver: {text}", stacklevel=1)


class _Saver:
    _is_xpu = False

    def __init__(self, **_how_to_hook: object) -> None:
        self._binary_wrapper = _Library()

    def region(
        self, tag: str, enable_cpu_backup: bool, enable_disk_backup: bool = False, **_: object
    ) -> contextlib.AbstractContextManager[None]:
        if enable_disk_backup:
            _warn("Millpond keeps a paused region's contents in host memory, and not on disk")
        return _entered(_Region(tag or "default", enable_cpu_backup or enable_disk_backup), False)

    @contextlib.contextmanager
    def cuda_graph(
        self, cuda_graph: Any, pool: Any, stream: Any, capture_error_mode: str, **region: Any
    ) -> Iterator[None]:
        with torch.cuda.graph(cuda_graph, pool, stream, capture_error_mode), self.region(**region):
            yield

    @contextlib.contextmanager
    def disable(self) -> Iterator[None]:
        with _entered(_thread.region, True):
            yield
        # The package gives back what was freed in the block.
        if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call, unused-ignore]
            torch.cuda.empty_cache()

    def pause(self, tag: str | None) -> None:
        started = _core.started_gpus()
        devices = {f"cuda:{index}" for index in range(started.bit_length()) if started >> index & 1}
        with _lock:
            try:
                for each in _tags_of(tag):
                    for device in sorted(devices - _asleep.setdefault(each, set())):
                        self._pause(each, device)
            finally:
                _choose_tags_again()

    def _pause(self, tag: str, device: str) -> None:
        if millpond.tag_stats(device, tag).reserved_bytes:
            _core.sleep_tag(device, tag.encode(), _regions[tag].keeps)
            _asleep[tag].add(device)

    def resume(self, tag: str | None) -> None:
        with _lock:
            for each in _tags_of(tag):
                for device in sorted(_asleep.get(each, ())):
                    millpond.wake_tag(device, each)
                    _asleep[each].remove(device)
            _choose_tags_again()

    def get_cpu_backup(self, x: torch.Tensor, zero_copy: bool = False) -> torch.Tensor | None:
        assert x.is_cuda and x.is_contiguous(), "a backup is that of a contiguous CUDA tensor"
        pieces = [
            torch.frombuffer((ctypes.c_char * size).from_address(start), dtype=torch.uint8)
            for start, size in _core.find_asleep(x.data_ptr(), x.nbytes)
        ]
        if not pieces:
            if self._binary_wrapper.tms_get_retain_cpu_backup():
                _warn("on Millpond, get_cpu_backup gives a backup only while its region is paused")
            return None
        if zero_copy and len(pieces) > 1:
            _warn("this backup is a copy, as Millpond keeps it in pieces; a write to it is lost")
        whole = pieces[0] if zero_copy and len(pieces) == 1 else torch.cat(pieces)
        return whole.view(x.dtype).view(x.shape)
