"""Times PyTorch's features beside its own allocator: sending a tensor, pinning, and stacks.

Each contender has a process of its own, and they take turns.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from load import print_table
from loaders import start, timed

MIB = 1 << 20
PARTS = ["send", "pin", "stacks"]
SPAWN = multiprocessing.get_context("spawn")
Processes = dict[str, ProcessPoolExecutor]


def receive(pipe: Connection, installs: bool) -> None:
    """Reads each tensor's last byte, and drops it."""
    start(installs)
    pipe.send(int(torch.ones(1, dtype=torch.uint8, device="cuda")[-1]))
    while True:
        tensor = pipe.recv()
        last = int(tensor[-1])
        del tensor
        pipe.send(last)


@cache
def receiver() -> Connection:
    ours, theirs = SPAWN.Pipe()
    installs = torch.cuda.get_allocator_backend() == "millpond"
    SPAWN.Process(target=receive, args=(theirs, installs), daemon=True).start()
    ours.recv()
    return ours


def start_receiver() -> None:
    receiver()


@cache
def tensor_to_send() -> torch.Tensor:
    return torch.ones(2048 * MIB, dtype=torch.uint8, device="cuda")


def send() -> float:
    pipe, tensor = receiver(), tensor_to_send()

    def round_trip() -> None:
        pipe.send(tensor)
        assert pipe.recv() == 1

    return timed(round_trip)[1] * 1e3


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def pin(size: int) -> tuple[float, float]:
    """From an empty cache: the milliseconds, and the memory taken over the size."""
    torch._C._host_emptyCache()
    before = resident_bytes()
    tensor, seconds = timed(lambda: torch.empty(size, dtype=torch.uint8, pin_memory=True))
    tensor.fill_(1)
    return seconds * 1e3, (resident_bytes() - before) / size


@cache
def training_step() -> Callable[[int], Any]:
    from programs.training import train

    # So small that the host sets the pace.
    step = train(batch=1, lengths=(64, 64))
    for seed in range(3):
        step(seed)
    return step


def start_training() -> None:
    training_step()


def time_steps(recorder: str) -> float:
    """Milliseconds a step. A recording's time includes writing its file."""
    import millpond

    step, count = training_step(), 10
    memory: Any = torch.cuda.memory
    with tempfile.TemporaryDirectory() as folder:
        if recorder == "history":
            memory._record_memory_history(stacks="python")
        elif recorder == "recording":
            millpond.start_trace(Path(folder, "trace.csv"), stacks=True)
        began = time.perf_counter()
        timed(lambda: [step(seed) for seed in range(count)])
        if recorder == "recording":
            millpond.stop_trace()
        seconds = time.perf_counter() - began
        memory._record_memory_history(None)
    return seconds / count * 1e3


def on_all(processes: Processes, function: Callable[[], None]) -> None:
    for started in [each.submit(function) for each in processes.values()]:
        started.result()


def in_turns(processes: Processes, rounds: int, *call: Any) -> list[list[Any]]:
    """A list of results for each contender."""
    turns = [[each.submit(*call).result() for each in processes.values()] for _ in range(rounds)]
    return [list(column) for column in zip(*turns, strict=True)]


def time_sending(processes: Processes) -> None:
    on_all(processes, start_receiver)
    times = in_turns(processes, 101, send)
    rows = {
        "The first time": [each[0] for each in times],
        "Again": [statistics.median(each[1:]) for each in times],
    }
    print_table("Sending a tensor of 2 GiB, ms", list(processes), rows)


def time_pinning(processes: Processes) -> None:
    results = {size: in_turns(processes, 3, pin, size * MIB) for size in (1024, 1124, 3000)}
    for column, title in enumerate(["A new pinned tensor, ms", "Its memory over its size"]):
        rows = {
            f"{size} MiB": [statistics.median(one[column] for one in each) for each in both]
            for size, both in results.items()
        }
        print_table(title, list(processes), rows)


def time_stacks(processes: Processes) -> None:
    on_all(processes, start_training)
    ways = {
        "PyTorch": ("PyTorch", ""),
        "PyTorch, with its history": ("PyTorch", "history"),
        "Millpond": ("Millpond", ""),
        "Millpond, with PyTorch's history": ("Millpond", "history"),
        "Millpond, recording stacks": ("Millpond", "recording"),
    }
    turns = [
        [processes[name].submit(time_steps, recorder).result() for name, recorder in ways.values()]
        for _ in range(9)
    ]
    times = zip(*turns, strict=True)
    rows = {way: [statistics.median(each)] for way, each in zip(ways, times, strict=True)}
    print_table("A training step of GPT-2 on 64 tokens", ["ms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parts = parser.parse_args().parts
    processes = {
        name: ProcessPoolExecutor(1, SPAWN, start, (name == "Millpond",))
        for name in ("Millpond", "PyTorch")
    }
    for part, measure in zip(PARTS, (time_sending, time_pinning, time_stacks), strict=True):
        if part in parts:
            measure(processes)


if __name__ == "__main__":
    main()
