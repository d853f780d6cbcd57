"""Turns a memory snapshot of PyTorch into a trace, without PyTorch."""

import heapq
import io
import itertools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from millpond import _plain_pickle
from millpond._errors import InvalidArgumentError
from millpond._output_file import write_file
from millpond._snapshot_stacks import COLUMNS, Stacks, malformed

_MOST_BYTES = 2 << 30
_MOST_DEVICES = 256
# What PyTorch's least segments for small and for large blocks hold beyond any need.
_ROUNDING = 22 << 20
_RESERVES = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
_SIGNS = {"allocate": 1, "free": -1, "refuse": 0}
_NO_HISTORY = (
    "the snapshot has no history of allocations; under PyTorch's own allocator, call "
    "torch.cuda.memory._record_memory_history() before the work, and "
    "torch.cuda.memory._dump_snapshot(path) after it and before turning the history off"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class SnapshotSummary:
    """What one device did while the history was recorded."""

    device: str
    allocations: int
    earlier_allocations: int
    """Those of them that were live when the history began. The trace starts with them."""
    peak_live_bytes: int
    """As requested, before any rounding."""
    peak_reserved_bytes: int
    """What PyTorch's allocator held: the figure to compare with that of `millpond replay`."""


def convert_snapshot(
    snapshot: str | os.PathLike[str] | Mapping[str, Any], trace_path: str | os.PathLike[str]
) -> list[SnapshotSummary]:
    """Writes the trace of a snapshot, and sums up each device that has a history.

    `snapshot` is the file of `torch.cuda.memory._dump_snapshot` or the dict of `_snapshot`. Nothing
    in the file is run. A faulty one raises `InvalidArgumentError`. After any failure an earlier
    file at `trace_path` is as it was. Warns if the history is too short, or a request was refused.
    """
    if isinstance(snapshot, Mapping):
        conversion = Conversion(snapshot)
    else:
        with open(snapshot, "rb") as file:
            conversion = Conversion(read(file))
            require_another_file(file, trace_path)
    write_file(trace_path, conversion.trace())
    for warning in conversion.warnings():
        warnings.warn(warning, stacklevel=2)
    return conversion.summaries


class Conversion:
    """A snapshot that has been checked."""

    def __init__(self, snapshot: object) -> None:
        self._stacks = Stacks()
        self._histories = _histories(snapshot, self._stacks)
        self.summaries = [history.summary() for history in self._histories]

    def trace(self) -> Iterator[bytes]:
        histories, definitions = self._histories, self._stacks.rows
        refuses = any(row.action == "refuse" for history in histories for row in history.rows)
        yield f"# millpond trace {2 if definitions or refuses else 1}\n".encode()
        if any(map(_History.is_too_short, histories, self.summaries)):
            yield b"# short history\n"
        columns = "action,id,size,stream,time_ns,device,tag"
        yield f"{columns},{COLUMNS}\n".encode() if definitions else f"{columns}\n".encode()
        yield from definitions
        start = min(history.start_us for history in histories)
        rows = heapq.merge(*(history.rows for history in histories), key=lambda row: row.time_us)
        for action, block, time_us, device in rows:
            time_ns = max(time_us - start, 0) * 1000 if start else ""
            stack = f",{block.stack}" if block.stack and action != "free" else ""
            fields = f"{action},{block.id or ''},{block.size},{block.stream},{time_ns},{device},"
            yield f"{fields}{stack}\n".encode()
        yield b"# end\n"

    def warnings(self) -> Iterator[str]:
        for history, summary in zip(self._histories, self.summaries, strict=True):
            if history.is_too_short(summary):
                yield (
                    f"the history of {summary.device} is too short to show a saving: PyTorch held "
                    f"{readable(history.reserved_at_start)} before its first event, and what "
                    "needed that is not in the file; before the program first uses the GPU, call "
                    "torch.cuda.memory._record_memory_history() with no arguments (True keeps only "
                    "one event, and max_entries only the last ones)"
                )
            if refused := history.refused_sizes():
                more = f", and {len(refused) - 1} more that were no larger" if refused[1:] else ""
                yield (
                    f"the program was refused {max(refused)} bytes ({readable(max(refused))}) on "
                    f"{summary.device}{more}; the figures leave that out, so they do not show "
                    "that the program would fit"
                )


def readable(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.2f} {'KMGT'[power - 1]}iB" if power else f"{size} B"


class _Block(NamedTuple):
    id: int
    """0 for a request that was refused."""
    size: int
    stream: int
    stack: int


class _Row(NamedTuple):
    action: str
    block: _Block
    time_us: int
    device: str


class _History:
    """One device's events, after the allocations that must have come before them."""

    def __init__(self, device: str, events: list[Mapping[str, Any]], stacks: Stacks) -> None:
        self.rows: list[_Row] = []
        self.start_us = self._now_us = _number(events[0], "time_us", 0)
        self._device = device
        self._stacks = stacks
        self._earlier: list[_Row] = []
        self._allocations = self._growth = self._peak_growth = self._reserved_at_end = 0
        # None once freed. The keys are text, as numbers can be chosen so that their hashes clash.
        self._blocks: dict[str, _Block | None] = {}
        # PyTorch can be told to leave either kind of free out.
        requested = any(event.get("action") == "free_requested" for event in events)
        self._free = "free_requested" if requested else "free_completed"
        for event in events:
            self._add_event(event)

    def _add_event(self, event: Mapping[str, Any]) -> None:
        action = event.get("action")
        if not isinstance(action, str):
            raise malformed("an event has no action")
        if action in _RESERVES:
            self._growth += _RESERVES[action] * _number(event, "size")
            self._peak_growth = max(self._peak_growth, self._growth)
        elif action == "oom":
            self._now_us = max(self._now_us, _number(event, "time_us", 0))
            size, stream = _number(event, "size"), _number(event, "stream", 0)
            request = _Block(0, size, stream, self._stacks.number_of(event))
            self.rows.append(_Row("refuse", request, self._now_us, self._device))
        elif action in ("alloc", self._free):
            self._now_us = max(self._now_us, _number(event, "time_us", 0))
            address = hex(_number(event, "addr"))
            if action != "alloc" and address not in self._blocks:
                # The event's frames may be those of the free.
                self._add_earlier(address, _number(event, "size"), event, 0)
            # Before an allocation too, as restoring a graph's pool may skip the free.
            if block := self._blocks.get(address):
                self.rows.append(_Row("free", block, self._now_us, self._device))
                self._blocks[address] = None
            if action == "alloc":
                stack = self._stacks.number_of(event)
                block = self._new_block(address, _number(event, "size"), event, stack)
                self.rows.append(_Row("allocate", block, self._now_us, self._device))

    def add_segment(self, segment: Mapping[str, Any], blocks: list[Mapping[str, Any]]) -> None:
        """Takes in the state at the end, which has the blocks that no event mentions."""
        self._reserved_at_end += _number(segment, "total_size")
        address = _number(segment, "address")
        for block in blocks:
            address, size = _number(block, "address", address), _number(block, "size")
            if block.get("state") == "active_allocated" and hex(address) not in self._blocks:
                requested = _number(block, "requested_size", size)
                self._add_earlier(hex(address), requested, segment, self._stacks.number_of(block))
            address += size

    def finish(self) -> None:
        self.rows[:0] = self._earlier

    @property
    def reserved_at_start(self) -> int:
        return max(self._reserved_at_end - self._growth, 0)

    def refused_sizes(self) -> list[int]:
        """Tries in a row count once, and not at all if the last was served."""
        requests = (row for row in self.rows if row.action != "free")
        runs = itertools.groupby(requests, lambda row: row.block.size)
        return [size for size, rows in runs if list(rows)[-1].action == "refuse"]

    def is_too_short(self, summary: SnapshotSummary) -> bool:
        """Whether more may have been live before the history than at any time in it."""
        peak = summary.peak_live_bytes
        return (
            summary.allocations == summary.earlier_allocations != 0
            or self.reserved_at_start > peak + peak // 50 + _ROUNDING
        )

    def summary(self) -> SnapshotSummary:
        live = peak = 0
        for row in self.rows:
            live += _SIGNS[row.action] * row.block.size
            peak = max(peak, live)
        return SnapshotSummary(
            device=self._device,
            allocations=self._allocations,
            earlier_allocations=len(self._earlier),
            peak_live_bytes=peak,
            peak_reserved_bytes=self.reserved_at_start + self._peak_growth,
        )

    def _add_earlier(self, address: str, size: int, source: Mapping[str, Any], stack: int) -> None:
        block = self._new_block(address, size, source, stack)
        self._earlier.append(_Row("allocate", block, self.start_us, self._device))

    def _new_block(self, address: str, size: int, source: Mapping[str, Any], stack: int) -> _Block:
        self._allocations += 1
        stream = _number(source, "stream")
        block = self._blocks[address] = _Block(self._allocations, size, stream, stack)
        return block


def read(file: BinaryIO) -> object:
    data = io.BytesIO()
    # A pipe has no size to check beforehand, and one read would take memory for all that it asks.
    size = os.fstat(file.fileno()).st_size
    while size <= _MOST_BYTES and (chunk := file.read(1 << 20)):
        data.write(chunk)
        size = data.tell()
    if size > _MOST_BYTES:
        raise InvalidArgumentError(
            "the snapshot is larger than the limit of 2 GiB; leave its stacks out, with "
            "_record_memory_history(context=None)"
        )
    if data.getvalue().startswith((b"PK", b"\x1f\x8b")):
        raise InvalidArgumentError("the file is an archive; give the snapshot's pickle itself")
    return _plain_pickle.load(data.getvalue())


def require_another_file(snapshot: BinaryIO, trace_path: str | os.PathLike[str]) -> None:
    own = os.fstat(snapshot.fileno())
    if os.path.isfile(trace_path) and os.path.samestat(own, os.stat(trace_path)):
        raise InvalidArgumentError("the trace would replace the snapshot; give another path")


def _histories(snapshot: object, stacks: Stacks) -> list[_History]:
    # `torch.cuda.memory_snapshot()` gives the list of segments alone.
    if isinstance(snapshot, list):
        raise InvalidArgumentError(_NO_HISTORY)
    if not isinstance(snapshot, Mapping) or "segments" not in snapshot:
        raise malformed("it is no dict with segments")
    seen: set[int] = set()
    traces = _items(snapshot.get("device_traces", []), "device_traces", seen)
    if len(traces) > _MOST_DEVICES:
        raise malformed(f"it has more devices than the limit of {_MOST_DEVICES}")
    histories = {
        index: _History(f"cuda:{index}", events, stacks)
        for index, trace in enumerate(traces)
        if (events := list(_dicts(trace, "a device's history", seen)))
    }
    # Such a device would show its blocks at the end, and look like a trace.
    histories = {index: history for index, history in histories.items() if history.rows}
    if not histories:
        raise InvalidArgumentError(_NO_HISTORY)
    for segment in _dicts(snapshot["segments"], "segments", seen):
        if history := histories.get(_number(segment, "device", 0)):
            history.add_segment(segment, list(_dicts(segment.get("blocks"), "blocks", seen)))
    for history in histories.values():
        history.finish()
    return list(histories.values())


def _items(value: object, what: str, seen: set[int]) -> Sequence[object]:
    if not isinstance(value, list | tuple):
        raise malformed(f"{what} is no list")
    # A few bytes of a pickle can repeat a long list many times.
    if value and id(value) in seen:
        raise malformed(f"{what} is a list that is used twice")
    seen.add(id(value))
    return value


def _dicts(value: object, what: str, seen: set[int]) -> Iterator[Mapping[str, Any]]:
    for item in _items(value, what, seen):
        if not isinstance(item, dict):
            raise malformed(f"an item of {what} is no dict")
        yield item


def _number(source: Mapping[str, Any], key: str, default: int | None = None) -> int:
    value = source.get(key, default)
    # PyTorch writes a stream's handle as a signed number.
    least = -(2**63) if key == "stream" else 0
    if type(value) is not int or not least <= value < 2**64:
        raise malformed(f'"{key}" is missing, or is no whole number of 64 bits')
    return value % 2**64
