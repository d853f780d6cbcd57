"""Reads a pickle of plain data, in time and memory that are linear in its size.

The standard unpickler will not do, even with its globals forbidden: a few bytes can make it
allocate gigabytes for its memo, hash a tuple for ever, or overflow the stack. This one has no
instruction that imports or calls, and hashes nothing but text.
"""

import re
import struct
from typing import Any

from millpond._errors import InvalidArgumentError

# The instructions that find, call or fill in an object: GLOBAL, STACK_GLOBAL, INST, OBJ, EXT1 to
# EXT4, PERSID, BINPERSID, REDUCE, BUILD, NEWOBJ and NEWOBJ_EX.
_RUNS_CODE = b"c\x93io\x82\x83\x84PQRb\x81\x92"
_CONSTANTS = {ord("N"): None, 0x88: True, 0x89: False, ord(")"): ()}
_NUMBERS = {
    ord(code): struct.Struct(layout) for code, layout in [("M", "<H"), ("J", "<i"), ("G", ">d")]
}
# By the bytes of the length that comes first.
_TEXTS = {0x8C: 1, ord("X"): 4}
_BYTES = {ord("C"): 1, ord("B"): 4}
_UINT32 = struct.Struct("<I")
# A batch of items that are all known already, up to its APPENDS.
_KNOWN_ITEMS = re.compile(rb"(?:h.|j....){0,1000}e", re.DOTALL)
_ITEM = re.compile(rb"h.|j....", re.DOTALL)
_LEAST_BYTES_PER_CONTAINER = 6


def load(data: bytes) -> object:
    """The value, though only text keys are kept."""
    try:
        return _run(data)
    except (IndexError, struct.error):
        raise InvalidArgumentError("the pickle is cut short or damaged") from None


def _run(data: bytes) -> object:
    # One loop over locals, the commonest instructions first: a snapshot has millions.
    stack: list[Any] = []
    marks: list[int] = []
    memo: list[Any] = []
    # Most of a snapshot is the same few lists of frames, over and over.
    batches: dict[bytes, list[Any]] = {}
    containers_left = 10_000 + len(data) // _LEAST_BYTES_PER_CONTAINER
    at = 0
    while containers_left:
        code = data[at]
        at += 1
        if code == 0x68:  # BINGET
            stack.append(memo[data[at]])
            at += 1
        elif code == 0x6A:  # LONG_BINGET
            stack.append(memo[_UINT32.unpack_from(data, at)[0]])
            at += 4
        elif code == 0x94:  # MEMOIZE
            memo.append(stack[-1])
        elif code == 0x4B:  # BININT1
            stack.append(data[at])
            at += 1
        elif code == 0x8A:  # LONG1
            start, at = at + 1, at + 1 + data[at]
            stack.append(int.from_bytes(data[start:at], "little", signed=True))
        elif code == 0x28:  # MARK
            if stack and type(stack[-1]) is list and (known := _KNOWN_ITEMS.match(data, at)):
                if (batch := batches.get(known[0])) is None:
                    batch = batches[known[0]] = [
                        memo[int.from_bytes(item[1:], "little")] for item in _ITEM.findall(known[0])
                    ]
                stack[-1] += batch
                at = known.end()
            else:
                marks.append(len(stack))
        elif code in (0x7D, 0x5D):  # EMPTY_DICT, EMPTY_LIST
            stack.append({} if code == 0x7D else [])
            containers_left -= 1
        elif code in (0x75, 0x73):  # SETITEMS, SETITEM
            items = _take(stack, marks.pop() if code == 0x75 else len(stack) - 2)
            _set_items(stack[-1], items)
        elif number := _NUMBERS.get(code):
            stack.append(number.unpack_from(data, at)[0])
            at += number.size
        elif code in (0x65, 0x61):  # APPENDS, APPEND
            items = _take(stack, marks.pop() if code == 0x65 else len(stack) - 1)
            if type(stack[-1]) is not list:
                raise IndexError
            stack[-1] += items
        elif width := _TEXTS.get(code) or _BYTES.get(code):
            start = at + width
            at = start + int.from_bytes(data[at:start], "little")
            stack.append(_decoded(data[start:at]) if code in _TEXTS else None)
        elif code in (0x74, 0x85, 0x86, 0x87):  # TUPLE, TUPLE1 to TUPLE3
            items = _take(stack, marks.pop() if code == 0x74 else len(stack) - (code - 0x84))
            stack.append(tuple(items))
            containers_left -= 1
        elif code in (0x71, 0x72):  # BINPUT, LONG_BINPUT, whose numbers run from 0 with no gap
            start, at = at, at + (1 if code == 0x71 else 4)
            if int.from_bytes(data[start:at], "little") != len(memo):
                raise IndexError
            memo.append(stack[-1])
        elif code in _CONSTANTS:
            stack.append(_CONSTANTS[code])
        elif code in (0x80, 0x95):  # PROTO, FRAME
            at += 1 if code == 0x80 else 8
        elif code == 0x2E:  # STOP
            return stack.pop()
        elif code in _RUNS_CODE:
            raise InvalidArgumentError(
                f"the pickle names a global or calls one at byte {at - 1}, which could run code; "
                "a snapshot holds only plain data"
            )
        elif at == 1:
            raise InvalidArgumentError(
                "this is not a snapshot from torch.cuda.memory._dump_snapshot; if it is a trace, "
                "`replay` and `report` take it as it is"
            )
        else:
            raise InvalidArgumentError(
                f"byte {at - 1} is no instruction for plain data in a pickle of protocol 2 to 5"
            )
    raise InvalidArgumentError("the pickle has more lists and dicts than any snapshot of its size")


def _decoded(text: bytes) -> str:
    # Python keeps the bytes of a path that is not UTF-8 as surrogates.
    try:
        return text.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return text.decode(errors="surrogateescape")


def _take(stack: list[Any], start: int) -> list[Any]:
    if not 0 <= start <= len(stack):
        raise IndexError
    items = stack[start:]
    del stack[start:]
    return items


def _set_items(target: object, items: list[Any]) -> None:
    if type(target) is not dict or len(items) % 2:
        raise IndexError
    for key, value in zip(items[::2], items[1::2], strict=True):
        # Equal keys are compared in full each time.
        if type(key) is str and len(key) < 256:
            target[key] = value
