"""Turns the frames of a snapshot into the rows that define a trace's stacks."""

import re
from collections.abc import Mapping
from typing import Any

from millpond._errors import InvalidArgumentError

COLUMNS = "stack,frame,file,line,function,offset,build_id"
_MOST_FRAMES = 512
_LONGEST_TEXT = 4096
_ESCAPED = re.compile(rb"[\x00-\x1f\x7f\\;]|^ | \Z")
_FORMULA = re.compile(rb"'*[-=+@]")
# What the readers take for a number, and so would not take an apostrophe from.
_NEGATIVE_NUMBER = re.compile(rb"'*-[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")


class Stacks:
    """Numbers each distinct frame and stack once. `rows` defines them, callers first."""

    def __init__(self) -> None:
        self.rows: list[bytes] = []
        self._frames: dict[bytes, int] = {}
        self._stacks: dict[tuple[int, int], int] = {}
        # PyTorch shares its frames, and often whole lists of them. An entry keeps its object
        # alive, so that no other gets its id.
        self._frames_by_id: dict[int, tuple[object, int]] = {}
        self._stacks_by_ids: dict[tuple[int, ...], int] = {}

    def number_of(self, source: Mapping[str, Any]) -> int:
        """Of the stack of an event or a block; 0 if it has none."""
        frames = source.get("frames") or []
        if not isinstance(frames, list | tuple):
            raise malformed('"frames" is no list')
        frames = frames[:_MOST_FRAMES]
        ids = tuple(map(id, frames))
        if (stack := self._stacks_by_ids.get(ids)) is None:
            stack = 0
            for frame in reversed(frames):
                stack = self._on_top_of(stack, self._number_of_frame(frame))
            self._stacks_by_ids[ids] = stack
        return stack

    def _on_top_of(self, caller: int, frame: int) -> int:
        if (stack := self._stacks.get((caller, frame))) is None:
            stack = self._stacks[caller, frame] = len(self._stacks) + 1
            self.rows.append(f"stack,{stack},,,,,,{caller or ''},{frame}\n".encode())
        return stack

    def _number_of_frame(self, frame: object) -> int:
        if known := self._frames_by_id.get(id(frame)):
            return known[1]
        fields = _fields_of(frame)
        if (number := self._frames.get(fields)) is None:
            number = self._frames[fields] = len(self._frames) + 1
            self.rows.append(b"frame,%d,,,,,,,,%s\n" % (number, fields))
        self._frames_by_id[id(frame)] = frame, number
        return number


def _fields_of(frame: object) -> bytes:
    if not isinstance(frame, dict):
        raise malformed("a frame is no dict")
    file, line, function = frame.get("filename", ""), frame.get("line"), frame.get("name", "")
    if not isinstance(file, str) or not isinstance(function, str):
        raise malformed('the "filename" or the "name" of a frame is no text')
    # PyTorch writes ?? for the file of a C++ frame, and 0 or -1 for a line, that it does not know.
    digits = b"%d" % line if type(line) is int and 0 < line < 2**32 else b""
    return b",".join([_field("" if file == "??" else file), digits, _field(function)])


def _field(text: str) -> bytes:
    """As `append_escaped` in src/formats."""
    try:
        raw = text[:_LONGEST_TEXT].encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raw = text[:_LONGEST_TEXT].encode(errors="surrogatepass")
    raw = _ESCAPED.sub(lambda found: b"\\x%02X" % found[0][0], raw)
    if _FORMULA.match(raw) and not _NEGATIVE_NUMBER.fullmatch(raw):
        raw = b"'" + raw
    return b'"' + raw.replace(b'"', b'""') + b'"' if b"," in raw or b'"' in raw else raw


def malformed(cause: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"this is not a memory snapshot of PyTorch: {cause}")
