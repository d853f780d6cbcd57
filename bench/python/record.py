"""Writes one program's allocations as a trace, for `millpond replay` and `millpond_bench`."""

import argparse
import csv
from pathlib import Path

import programs
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=programs.PROGRAMS)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    torch.cuda.memory._record_memory_history(context=None)
    run = programs.PROGRAMS[options.program]()
    for seed in range(options.rounds):
        run(seed)
    events = torch.cuda.memory._snapshot()["device_traces"][0]

    ids: dict[int, int] = {}
    streams: dict[int, int] = {}
    with options.trace.open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["action", "id", "size", "stream"])
        for number, event in enumerate(events):
            if event["action"] == "alloc":
                ids[event["addr"]] = number
            if action := {"alloc": "allocate", "free_requested": "free"}.get(event["action"]):
                stream = streams.setdefault(event["stream"], len(streams))
                rows.writerow([action, ids[event["addr"]], event["size"], stream])


if __name__ == "__main__":
    main()
