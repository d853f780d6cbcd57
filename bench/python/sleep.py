"""Measures the sleep of whole models, swaps, `torch_memory_saver`, and state on the host.

Each part has a process of its own. It fails if any result differs after a sleep or a move.
"""

import argparse
import contextlib
import hashlib
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from load import print_table
from loaders import forget_all, start, timed, write_model

GIB = 1 << 30
SPAWN = multiprocessing.get_context("spawn")
Job = tuple[torch.nn.Module, Callable[[], Any]]


def digest(tensors: Iterable[torch.Tensor]) -> str:
    sums = [each.detach().view(torch.int16).sum(dtype=torch.int64).item() for each in tensors]
    return hashlib.sha256(repr(sums).encode()).hexdigest()


def free_bytes() -> int:
    forget_all()
    return int(torch.cuda.mem_get_info()[0])


def freed_share(*objects: object) -> list[float]:
    """Of their GiB: what the call reports, and what the driver gains."""
    from millpond.torch import sleep

    before = free_bytes()
    asleep = sleep(*objects)
    gained, size = free_bytes() - before, asleep.freed_bytes + asleep.kept_bytes
    torch.full((asleep.freed_bytes,), 255, dtype=torch.uint8, device="cuda")
    asleep.wake()
    return [size / GIB, 100 * asleep.freed_bytes / size, 100 * gained / size]


def gpt2() -> Job:
    """710 million parameters, in mixed precision."""
    from programs.common import new_model, random_tokens
    from transformers import GPT2Config, GPT2LMHeadModel

    config: Any = GPT2Config
    model = new_model(GPT2LMHeadModel, config(n_embd=2048, n_head=16, attn_implementation="eager"))

    def loss() -> Any:
        tokens = random_tokens(32, 256)
        with torch.autocast("cuda", torch.bfloat16):
            return model(tokens, labels=tokens, use_cache=False).loss

    return model.train(), loss


def encoder() -> Job:
    """150 million parameters, in single precision."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, 0, batch_first=True, device="cuda")
    model = torch.nn.TransformerEncoder(layer, 12)

    def loss() -> Any:
        # The faster kernels do not give the same bits twice.
        with sdpa_kernel(SDPBackend.MATH):
            return model(torch.randn(32, 256, 1024, device="cuda"))[..., 0].square().mean()

    return model, loss


def train(
    job: Callable[[], Job], steps: int, after_step: Callable[..., Any], scopes: Any = None
) -> tuple[float, str]:
    """With fused AdamW: the milliseconds of a step, and a digest of the weights."""
    forget_all()
    model, loss = job()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    without_state, with_state = scopes or (contextlib.nullcontext, contextlib.nullcontext)

    def step() -> None:
        with without_state():
            optimizer.zero_grad()
            loss().backward()
        with with_state():
            optimizer.step()

    times = []
    for _ in range(steps):
        times.append(timed(step)[1] * 1e3)
        after_step(model, optimizer)
    return statistics.median(times[steps // 2 :]), digest(model.parameters())


def measure_models() -> None:
    from transformers import AutoModelForCausalLM

    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder))
        model: Any = AutoModelForCausalLM.from_pretrained(folder, device_map="cuda")
    tokens = torch.arange(64, device="cuda")[None]
    with torch.no_grad():
        before = model(tokens, use_cache=False).logits.cpu()
        rows = {"A model from `from_pretrained`": freed_share(model)}
        assert torch.equal(model(tokens, use_cache=False).logits.cpu(), before)
    del model

    shares: list[list[float]] = []
    expected = train(gpt2, 3, lambda *_: None)[1]
    assert train(gpt2, 3, lambda *both: shares.append(freed_share(*both)))[1] == expected
    rows["A trainer with AdamW and gradients, its worst step"] = min(shares, key=lambda row: row[1])
    print_table("What a sleep frees", ["GiB", "% reported", "% gained by the driver"], rows)


def measure_overflow() -> None:
    import millpond

    scopes = lambda: millpond.overflow_scope("cuda", "state"), lambda: millpond.tag_scope("state")
    rows = {}
    for name, job in (("An encoder, fp32", encoder), ("GPT-2, mixed precision", gpt2)):
        forget_all()
        millpond.reset_peak_stats("cuda")
        plain, expected = train(job, 8, lambda *_: None)
        peak = millpond.pool_stats("cuda").peak_live_bytes
        forget_all()
        millpond.set_memory_limit("cuda", int(peak / 1.08))
        limited, result = train(job, 8, lambda *_: None, scopes)
        assert result == expected
        on_host = millpond.pool_stats("cuda").peak_host_bytes
        millpond.set_memory_limit("cuda", None)
        rows[name] = [peak / GIB, on_host / GIB, plain, limited, limited / plain]
    columns = ["GiB needed", "GiB on the host", "ms, no limit", "ms, 8% over", "Ratio"]
    print_table("A training step", columns, rows)


def pinned_rates() -> list[float]:
    """In GB/s: down, up, and each way with both at once."""
    from programs.common import new_stream

    on_host = torch.empty(2, GIB, dtype=torch.uint8, pin_memory=True)
    on_device = on_host.cuda()
    down, up = (new_stream(), on_host[0], on_device[0]), (new_stream(), on_device[1], on_host[1])

    def seconds(*copies: tuple[Any, torch.Tensor, torch.Tensor]) -> float:
        def queue() -> None:
            for stream, to, source in copies:
                with torch.cuda.stream(stream):
                    to.copy_(source, non_blocking=True)

        return min(timed(queue)[1] for _ in range(5))

    return [GIB / each / 1e9 for each in (seconds(down), seconds(up), seconds(down, up))]


def eight_gibibytes() -> list[torch.Tensor]:
    return [torch.randn(8 << 20, device="cuda") for _ in range(256)]


def measure_rates() -> None:
    import millpond
    from millpond.torch import sleep

    *pinned, both_ways = pinned_rates()
    forget_all()
    models = [eight_gibibytes()]
    expected = [digest(models[0])]
    rounds = []
    for _ in range(4):
        asleep, down = timed(lambda: sleep(models[0]))
        torch.cuda.empty_cache()
        rounds.append((down, timed(asleep.wake)[1]))
        torch.cuda.empty_cache()
    down, up = (statistics.median(each[1:]) for each in zip(*rounds, strict=True))
    rates = [8 * GIB / each / 1e9 for each in (down, up)]
    rows = {
        "A pinned copy, GB/s": pinned,
        "The first round, GB/s": [8 * GIB / each / 1e9 for each in rounds[0]],
        "Later rounds, GB/s": rates,
        "Their % of the pinned rate": [100 * a / b for a, b in zip(rates, pinned, strict=True)],
    }
    print_table("8 GiB in 256 tensors", ["Sleep", "Wake"], rows)

    asleep = sleep(models[0])
    models.append(eight_gibibytes())
    expected.append(digest(models[1]))
    forget_all()
    millpond.set_memory_limit("cuda", millpond.pool_stats("cuda").reserved_bytes)
    swaps = []
    for turn in range(7):
        asleep, seconds = timed(lambda: sleep(models[1 - turn % 2], wake=asleep))  # noqa: B023
        swaps.append(seconds)
    millpond.set_memory_limit("cuda", None)
    asleep.wake()
    assert [digest(each) for each in models] == expected
    swap = statistics.median(swaps[2:])
    ways = {
        "Sleep, then wake": down + up,
        "Swap": swap,
        "Pinned copies both ways at once": 8 * GIB / both_ways / 1e9,
    }
    rows = {name: [seconds * 1e3, seconds / (down + up)] for name, seconds in ways.items()}
    print_table("Two of them, in the room of one", ["ms", "Ratio"], rows)


def pause_and_resume() -> list[float]:
    from torch_memory_saver import torch_memory_saver as saver

    figures = []
    for keeps in (True, False):
        with saver.region(str(keeps), enable_cpu_backup=keeps):
            tensors = eight_gibibytes()
        expected, rounds = digest(tensors), []
        for _ in range(3):
            before = torch.cuda.mem_get_info()[0]
            pause = timed(lambda: saver.pause(str(keeps)))[1]  # noqa: B023
            freed = torch.cuda.mem_get_info()[0] - before
            resume = timed(lambda: saver.resume(str(keeps)))[1]  # noqa: B023
            rounds.append((freed / GIB, pause * 1e3, resume * 1e3))
        assert not keeps or digest(tensors) == expected
        figures += [statistics.median(each[1:]) for each in zip(*rounds, strict=True)]
    return figures


def in_process(installs: bool, work: Callable[[], Any]) -> Any:
    with ProcessPoolExecutor(1, SPAWN, start, (installs,)) as process:
        return process.submit(work).result()


def measure_saver() -> None:
    import torch_memory_saver

    with torch_memory_saver.configure_subprocess():
        both = [in_process(installs, pause_and_resume) for installs in (True, False)]
    names = [
        f"{kind}: {figure}"
        for kind in ("Kept", "Dropped")
        for figure in ("GiB freed", "pause, ms", "resume, ms")
    ]
    rows = dict(zip(names, map(list, zip(*both, strict=True)), strict=True))
    print_table("8 GiB in a region of torch_memory_saver", ["On Millpond", "Its own"], rows)


PARTS: dict[str, Callable[[], Any]] = {
    "models": lambda: in_process(True, measure_models),
    "overflow": lambda: in_process(True, measure_overflow),
    "rates": lambda: in_process(True, measure_rates),
    "saver": measure_saver,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    for part in parser.parse_args().parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
