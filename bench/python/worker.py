"""What one process does under one allocator. An allocator cannot be changed once it has started."""

import gc
import hashlib
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

ALLOCATORS = ["default", "expandable", "millpond"]
PROGRAMS = ["train", "decode", "graphs", "fsdp", "serve"]
MIB = 1 << 20

Workers = dict[str, ProcessPoolExecutor]

_state: dict[str, Any] = {}


def start_all() -> Workers:
    # Or each would lay out its dictionaries, and so run, a little differently.
    os.environ["PYTHONHASHSEED"] = "0"
    spawn = multiprocessing.get_context("spawn")
    return {name: ProcessPoolExecutor(1, spawn, _start, (name,)) for name in ALLOCATORS}


def on_all(workers: Workers, call: Callable[..., Any], *arguments: object) -> dict[str, Any]:
    """At once, so only for what is not timed."""
    futures = {name: each.submit(call, *arguments) for name, each in workers.items()}
    return {name: future.result() for name, future in futures.items()}


def most_reserved(expandable_bytes: int) -> float:
    """The most that Millpond may reserve for a program."""
    return 1.02 * expandable_bytes + 16 * MIB


def _start(allocator: str) -> None:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = f"expandable_segments:{allocator == 'expandable'}"
    import programs  # noqa: F401

    import millpond

    if allocator == "millpond":
        millpond.torch.install()


def describe() -> str:
    import torch

    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"


def clear() -> None:
    import torch

    _state.clear()
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def _seconds(work: Callable[[], object]) -> float:
    import torch

    torch.cuda.synchronize()
    began = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - began


def digest(program: str) -> str:
    """Of two rounds' results in deterministic mode. Also loads the program's kernels."""
    import programs
    import torch

    clear()
    run, hashed = programs.PROGRAMS[program](), hashlib.sha256()
    torch.use_deterministic_algorithms(True)
    for seed in (1, 2):
        for result in run(seed):
            assert result.isfinite().all(), f"{program} gave a value that is not finite"
            hashed.update(result.float().cpu().numpy().tobytes())
    torch.use_deterministic_algorithms(False)
    return hashed.hexdigest()


def load(program: str) -> None:
    import programs
    import torch

    clear()
    _state["run"] = programs.PROGRAMS[program]()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def time_round(seed: int) -> float:
    return _seconds(lambda: _state["run"](seed))


def run_rounds(program: str, rounds: int) -> tuple[int, int]:
    """With no timing. Gives the peaks, and then holds no memory."""
    load(program)
    for seed in range(rounds):
        time_round(seed)
    figures = peaks()
    clear()
    return figures


def peaks() -> tuple[int, int]:
    import torch

    return torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()


def largest_batch(cap: int) -> int:
    """By bisection: the most sequences with which training gets through a round under the cap."""
    import programs
    import torch

    def fits(batch: int) -> bool:
        clear()
        try:
            programs.train(batch, lengths=(32, 128), steps=6)(1)
        except torch.cuda.OutOfMemoryError:
            return False
        return True

    clear()
    torch.cuda.set_per_process_memory_fraction(cap / torch.cuda.mem_get_info()[1])
    low, high = 0, 128
    while fits(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    torch.cuda.set_per_process_memory_fraction(1.0)
    clear()
    return low


def upload_seconds(size: int) -> dict[str, list[float]]:
    import torch

    import millpond

    tensor = torch.randint(0, 1 << 62, (size // 8,))
    assert torch.equal(millpond.torch.upload(tensor), tensor.cuda())
    ways: dict[str, Callable[[], object]] = {
        "tensor.cuda()": tensor.cuda,
        "millpond": lambda: millpond.torch.upload(tensor),
    }
    rounds = [{name: _seconds(way) for name, way in ways.items()} for _ in range(5)]
    return {name: [each[name] for each in rounds] for name in ways}
