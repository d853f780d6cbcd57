"""Runs real PyTorch programs under Millpond and PyTorch's own allocators, side by side.

Each allocator has a process. They take turns at each round, and every round has shapes of its own,
the same for all three.
"""

import argparse
import json
import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import worker

ALLOCATORS = ["default", "expandable", "millpond"]
PROGRAMS = ["train", "decode", "serve"]
WARM_UP_ROUNDS = 3
GIB = 1 << 30

Workers = dict[str, ProcessPoolExecutor]


def on_all(workers: Workers, call: Callable[..., Any], *arguments: object) -> dict[str, Any]:
    """At once, so only for what is not timed."""
    futures = {name: each.submit(call, *arguments) for name, each in workers.items()}
    return {name: future.result() for name, future in futures.items()}


def compare(workers: Workers, program: str, rounds: int) -> dict[str, Any]:
    digests = on_all(workers, worker.digest, program)
    on_all(workers, worker.load, program)
    figures: dict[str, Any] = race(workers, program, rounds)
    figures["identical"] = len(set(digests.values())) == 1
    print(f"{program:14} bit-identical in deterministic mode: {figures['identical']}", flush=True)
    if program == "serve":
        # Each stream needs memory of its own while both are busy. A limit makes them take turns.
        on_all(workers, worker.load, program)
        limit = int(1.08 * figures["millpond"]["peak_allocated_bytes"])
        workers["millpond"].submit(worker.set_limit, limit).result()
        figures["limited"] = race(workers, "serve, limited", rounds)
        workers["millpond"].submit(worker.set_limit, None).result()
    return figures


def race(workers: Workers, title: str, rounds: int) -> dict[str, dict[str, Any]]:
    seconds: dict[str, list[float]] = {name: [] for name in ALLOCATORS}
    for index in range(WARM_UP_ROUNDS + rounds):
        for turn in range(len(ALLOCATORS)):
            name = ALLOCATORS[(index + turn) % len(ALLOCATORS)]
            seconds[name].append(workers[name].submit(worker.time_round, 100 + index).result())

    figures = {}
    for name, (allocated, reserved) in on_all(workers, worker.peaks).items():
        ratios = [
            ours / theirs for ours, theirs in zip(seconds[name], seconds["default"], strict=True)
        ]
        figures[name] = {
            "peak_allocated_bytes": allocated,
            "peak_reserved_bytes": reserved,
            "round_seconds": seconds[name],
            "median_time_ratio": statistics.median(ratios[WARM_UP_ROUNDS:]),
            "total_time_ratio": sum(seconds[name]) / sum(seconds["default"]),
        }
        print(
            f"{title:14} {name:11}"
            f"  reserved {reserved / GIB:6.2f} GiB = {reserved / allocated:.3f} x allocated"
            f"  time / default: median {figures[name]['median_time_ratio']:.3f},"
            f" in all {figures[name]['total_time_ratio']:.3f}",
            flush=True,
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*PROGRAMS, "batch", "upload"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=8, help="timed rounds of each program")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()

    spawn = multiprocessing.get_context("spawn")
    workers = {name: ProcessPoolExecutor(1, spawn, worker.start, (name,)) for name in ALLOCATORS}
    figures: dict[str, Any] = {"conditions": on_all(workers, worker.describe)["default"]}
    print(figures["conditions"], flush=True)
    for part in options.parts:
        if part in PROGRAMS:
            figures[part] = compare(workers, part, options.rounds)
        elif part == "batch":
            figures[part] = on_all(workers, worker.largest_batch, 16 * GIB)
            print(f"largest batch under 16 GiB: {figures[part]}", flush=True)
        else:
            seconds = workers["millpond"].submit(worker.upload_seconds, 2 * GIB).result()
            figures[part] = {
                way: 2 * GIB / statistics.median(s) / 1e9 for way, s in seconds.items()
            }
            print(f"2 GiB to the GPU, GB/s: {figures[part]}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(figures, indent=1))
    for each in workers.values():
        each.shutdown()


if __name__ == "__main__":
    main()
