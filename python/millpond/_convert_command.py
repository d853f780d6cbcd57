"""`millpond convert`, with the exit statuses and `--json` of the other subcommands."""

import argparse
import dataclasses
import json
import os
import shlex
import signal
import sys
from typing import BinaryIO

from millpond import _core, _snapshot
from millpond._errors import InvalidArgumentError
from millpond._output_file import write_file
from millpond._snapshot import Conversion, SnapshotSummary, readable

_CANNOT_BE_DONE, _BAD_INPUT = 1, 2
_OUT_OF_MEMORY = "the host is out of memory"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="millpond convert",
        description=f"{_core.subcommands['convert']}. Nothing in the file is run.",
        epilog="A file may be -, for standard input or output.",
    )
    parser.add_argument("snapshot", help="the file of torch.cuda.memory._dump_snapshot")
    parser.add_argument("-o", "--output", required=True, metavar="TRACE", help="the CSV to write")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)
    try:
        return _convert(options.snapshot, options.output, options.json)
    except MemoryError:
        return _fail(_CANNOT_BE_DONE, _OUT_OF_MEMORY, options.json)
    except KeyboardInterrupt:
        return _fail(128 + signal.SIGINT, "interrupted", options.json)


def serve() -> None:
    """For cli/snapshot.cpp: answers a snapshot with its trace, or with what is wrong with it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        sys.stdout.buffer.writelines(Conversion(_snapshot.read(sys.stdin.buffer)).trace())
    except InvalidArgumentError as error:
        print(error, end="")
        sys.exit(_BAD_INPUT)
    except MemoryError:
        sys.exit(f"millpond: {_OUT_OF_MEMORY}")


def _convert(source: str, output: str, as_json: bool) -> int:
    name = "standard input" if source == "-" else source
    trace_is_output = output in ("-", "/dev/stdout")
    if trace_is_output and as_json:
        message = "the trace and the JSON cannot both go to standard output; give -o a file"
        return _fail(_BAD_INPUT, message, as_json)
    try:
        with _open(source) as file:
            _snapshot.require_another_file(file, "/dev/stdout" if trace_is_output else output)
            conversion = Conversion(_snapshot.read(file))
    except InvalidArgumentError as error:
        return _fail(_BAD_INPUT, f"{name}: {error}", as_json)
    except OSError as error:
        return _fail(_BAD_INPUT, f"{name}: {error.strerror}", as_json)
    try:
        if trace_is_output:
            with open(1, "wb", closefd=False) as file:
                file.writelines(conversion.trace())
        else:
            write_file(output, conversion.trace())
    except OSError as error:
        place = "standard output" if trace_is_output else output
        return _fail(_CANNOT_BE_DONE, f"{place}: {error.strerror}", as_json)

    summaries, warnings = conversion.summaries, list(conversion.warnings())
    for warning in warnings:
        print(f"millpond: {name}: {warning}", file=sys.stderr)
    if as_json:
        devices = list(map(dataclasses.asdict, summaries))
        text = json.dumps({"devices": devices, "warnings": warnings}, indent=2)
    else:
        text = "\n\n".join(_describe(each, output, len(summaries) > 1) for each in summaries)
    try:
        with open(2 if trace_is_output else 1, "wb", closefd=False) as file:
            file.write(os.fsencode(text + "\n"))
    except OSError as error:
        return _fail(_CANNOT_BE_DONE, f"standard output: {error.strerror}", as_json=False)
    return 0


def _open(path: str) -> BinaryIO:
    return open(0, "rb", closefd=False) if path == "-" else open(path, "rb")


def _describe(summary: SnapshotSummary, trace: str, one_of_several: bool) -> str:
    choice = f" --trace-device {summary.device}" if one_of_several else ""
    return (
        f"device           {summary.device}\n"
        f"allocations      {summary.allocations}, "
        f"with {summary.earlier_allocations} from before the history began\n"
        f"peak live        {readable(summary.peak_live_bytes)}\n"
        f"peak reserved    {readable(summary.peak_reserved_bytes)} by PyTorch\n"
        f"compare with     millpond replay {shlex.quote(trace)}{choice}"
    )


def _fail(status: int, message: str, as_json: bool) -> int:
    print(f"millpond: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}, indent=2))
    return status
