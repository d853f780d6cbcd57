"""Times the loading of checkpoints beside other loaders, and PyTorch's copies with and without us.

Each contender has a process, and they take turns. A peer that is not installed is left out.
"""

import argparse
import importlib.util
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import loaders

PEERS = ["safetensors", "fastsafetensors", "instanttensor", "runai_model_streamer"]
FILES = {"80 of 50 MiB": (80, 50 << 20), "5,000 of 768 KiB": (5000, 768 << 10)}
PARTS = ["files", "model", "copies"]
# The process with no Millpond, and the one that has installed it.
PLAIN, OURS = "safetensors", "millpond"


class Contenders:
    def __init__(self, packages: Iterable[str]) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.processes = {name: ProcessPoolExecutor(1, spawn) for name in packages}
        starts = [each.submit(loaders.start, name == OURS) for name, each in self.processes.items()]
        for start in starts:
            start.result()

    def call(self, name: str, function: Callable[..., Any], *arguments: object) -> Any:
        return self.processes[name].submit(function, *arguments).result()


def print_table(title: str, columns: Sequence[str], rows: dict[str, list[float]]) -> None:
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(f'{cell:.3g}' for cell in cells)} |", flush=True)


def set_cached(path: Path, is_cached: bool) -> None:
    with open(path, "rb", buffering=0) as file:
        if is_cached:
            chunk = bytearray(8 << 20)
            while file.readinto(chunk):
                pass
        else:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_files(contenders: Contenders, disk: Path, tmpfs: Path, rounds: int) -> bool:
    names = list(contenders.processes)
    speeds: dict[str, list[float]] = {}
    spares: dict[str, list[float]] = {}
    agree = True
    # So that no round pays for a loader's imports.
    contenders.call(OURS, loaders.write_file, small := disk / "small.safetensors", 4, 1 << 20)
    for name in list(names):
        try:
            contenders.call(name, loaders.load, name, small)
        except Exception as error:
            if name == OURS:
                raise
            print(f"{name} is left out, as it fails here: {error!r:.300}")
            names.remove(name)
    for title, (count, size) in FILES.items():
        in_memory, on_disk = tmpfs / "model.safetensors", disk / "model.safetensors"
        contenders.call(OURS, loaders.write_file, in_memory, count, size)
        shutil.copyfile(in_memory, on_disk)
        os.sync()
        sums = set()
        for place, path in (("page cache", on_disk), ("tmpfs", in_memory), ("cold disk", on_disk)):
            best: dict[str, float] = defaultdict(float)
            for name in names * rounds:
                # A peer that reads past the cache may also empty it.
                set_cached(on_disk, place != "cold disk") if path == on_disk else None
                seconds, spare, total = contenders.call(name, loaders.load, name, path)
                best[name] = max(best[name], count * size / seconds / 1e9)
                sums.add(total)
                if name == OURS:
                    spares[title] = [max(spare / 2**20, *spares.get(title, [0]))]
            speeds[f"{title}, {place}"] = list(best.values())
        agree &= len(sums) == 1
        in_memory.unlink()
        on_disk.unlink()
    print_table(f"Loading a file, GB/s, the best of {rounds}", names, speeds)
    print_table("Peak reserved beyond the tensors, MiB", [OURS], spares)
    print(f"\nA 1 GiB pageable copy: {contenders.call(OURS, loaders.copy_a_gibibyte):.3g} GB/s")
    return agree


def time_model(contenders: Contenders, disk: Path, rounds: int) -> bool:
    for start in [
        contenders.processes[n].submit(loaders.import_transformers) for n in (OURS, PLAIN)
    ]:
        start.result()
    contenders.call(OURS, loaders.write_model, disk)
    os.sync()
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    digests = set()
    for name in [OURS, PLAIN] * rounds:
        seconds, digest = contenders.call(name, loaders.use_model, disk)
        digests.add(digest)
        for step, time in seconds.items():
            times[step][name].append(time)
    size = sum(file.stat().st_size for file in disk.glob("*.safetensors"))
    best = {step: (min(each[OURS]), min(each[PLAIN])) for step, each in times.items()}
    print_table(
        f"A Llama of {size / 1e9:.2g} GB, seconds, the best of {rounds}",
        ["Millpond", "PyTorch", "Speed"],
        {step: [ours, plain, plain / ours] for step, (ours, plain) in best.items()},
    )
    return len(digests) == 1


def time_copies(contenders: Contenders) -> None:
    for uploads in (True, False):
        rows = {}
        for size in (4 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20):
            turns = [
                [
                    contenders.call(name, loaders.copy_in_a_loop, size, uploads, pinned)
                    for name, pinned in ((OURS, False), (PLAIN, False), (PLAIN, True))
                ]
                for _ in range(41 if size < 64 << 10 else 3)
            ]
            label = f"{size >> 20} MiB" if size >> 20 else f"{size >> 10} KiB"
            rows[label] = [statistics.median(column) for column in zip(*turns, strict=True)]
            rows[label].append(statistics.median(ours / plain for ours, plain, _ in turns))
        title = f"A loop of copy_ to the {'device' if uploads else 'host'}, GB/s"
        print_table(title, ["Millpond", "PyTorch", "PyTorch, pinned", "Speed"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--disk", default=".", help="a folder on a disk, with 8 GB free")
    parser.add_argument("--tmpfs", default="/dev/shm", help="one in memory, with 5 GB free")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    peers = [name for name in PEERS if importlib.util.find_spec(name)]
    contenders = Contenders([OURS, *peers] if "files" in options.parts else [OURS, PLAIN])
    agree = True
    with (
        tempfile.TemporaryDirectory(dir=options.disk) as disk,
        tempfile.TemporaryDirectory(dir=options.tmpfs) as tmpfs,
    ):
        if "copies" in options.parts:
            time_copies(contenders)
        if "model" in options.parts:
            agree &= time_model(contenders, Path(disk), options.rounds)
        if "files" in options.parts:
            agree &= time_files(contenders, Path(disk), Path(tmpfs), options.rounds)
    print("\nAll gave the same results" if agree else "\nTHE RESULTS DIFFER")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
