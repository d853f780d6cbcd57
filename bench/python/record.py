"""Writes one program's allocations as a trace, for `millpond replay` and `millpond_bench`."""

import argparse
from pathlib import Path

import programs
import torch

import millpond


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
    for summary in millpond.convert_snapshot(torch.cuda.memory._snapshot(), options.trace):
        print(summary)


if __name__ == "__main__":
    main()
