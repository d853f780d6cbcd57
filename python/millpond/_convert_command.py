"""`python -m millpond convert`, with the exit statuses and `--json` of the `millpond` command."""

import argparse
import dataclasses
import json
import shlex
import sys

from millpond._errors import InvalidArgumentError
from millpond._snapshot import SnapshotSummary, convert_snapshot


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m millpond convert",
        description="Turn a memory snapshot of PyTorch into a trace. Nothing in the file is run.",
    )
    parser.add_argument("snapshot", help="the file of torch.cuda.memory._dump_snapshot")
    parser.add_argument("-o", "--output", required=True, metavar="TRACE", help="the CSV to write")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)
    try:
        summaries = convert_snapshot(options.snapshot, options.output)
    except InvalidArgumentError as error:
        return _fail(2, f"{options.snapshot}: {error}", options.json)
    except OSError as error:
        path = error.filename or options.output
        return _fail(
            2 if path == options.snapshot else 1, f"{path}: {error.strerror}", options.json
        )
    except MemoryError:
        return _fail(1, "the host is out of memory", options.json)
    if options.json:
        print(json.dumps({"devices": list(map(dataclasses.asdict, summaries))}, indent=2))
    else:
        print(
            "\n\n".join(_describe(each, options.output, len(summaries) > 1) for each in summaries)
        )
    return 0


def _describe(summary: SnapshotSummary, trace: str, one_of_several: bool) -> str:
    choice = f" --trace-device {summary.device}" if one_of_several else ""
    return (
        f"device           {summary.device}\n"
        f"allocations      {summary.allocations}, "
        f"with {summary.earlier_allocations} from before the history began\n"
        f"peak live        {_readable(summary.peak_live_bytes)}\n"
        f"peak reserved    {_readable(summary.peak_reserved_bytes)} by PyTorch\n"
        f"compare with     millpond replay {shlex.quote(trace)}{choice}"
    )


def _readable(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.2f} {'KMGT'[power - 1]}iB" if power else f"{size} B"


def _fail(status: int, message: str, as_json: bool) -> int:
    print(f"millpond: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}, indent=2))
    return status
