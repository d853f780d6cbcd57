"""A trainer and a generator, in two processes, take turns on a GPU that holds only one of them.

The generator replays a CUDA graph. The trainer writes each new version of the weights straight into
the generator's tensors, so they never pass through the host.
"""

from multiprocessing.connection import Connection

import torch
import torch.multiprocessing
from torch import nn

import millpond

WIDTH, LAYERS, ROUNDS = 4096, 6, 4
CACHE_BYTES = 3 << 29
# What the two may hold together. Both at once would need 3.3 GiB.
GPU_BYTES = 5 << 29


def new_model(dtype: torch.dtype) -> nn.Module:
    layers = (nn.Linear(WIDTH, WIDTH, device="cuda", dtype=dtype) for _ in range(LAYERS))
    return nn.Sequential(*layers)


def give_turn(pipe: Connection, message: object = None) -> None:
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    pipe.send((millpond.pool_stats("cuda").reserved_bytes, message))


def take_turn(pipe: Connection) -> object:
    """The limit stands in for a small GPU: this process gets what the other has left."""
    held_by_other, message = pipe.recv()
    millpond.set_memory_limit("cuda", GPU_BYTES - held_by_other)
    return message


@torch.no_grad()
def generate(pipe: Connection) -> None:
    millpond.torch.install()
    model = new_model(torch.bfloat16)
    prompt = torch.ones(1, WIDTH, device="cuda", dtype=torch.bfloat16)
    with millpond.tag_scope("cache"):
        cache = torch.empty(CACHE_BYTES // prompt.nbytes, WIDTH, device="cuda", dtype=prompt.dtype)
    model(prompt)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        cache[:1] = model(prompt)

    message: object = model.state_dict()
    for _ in range(ROUNDS):
        millpond.sleep_tag("cuda", "cache", "drop")
        give_turn(pipe, message)
        take_turn(pipe)
        millpond.wake_tag("cuda", "cache")
        graph.replay()
        message = cache[0].float().sub(1).square().mean().item()
    give_turn(pipe, message)
    # The trainer drops the weights before their owner ends.
    pipe.recv()


def train(pipe: Connection) -> list[object]:
    millpond.torch.install()
    generators_weights = take_turn(pipe)
    assert isinstance(generators_weights, dict)
    model = new_model(torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    prompt = torch.ones(1, WIDTH, device="cuda")
    errors = []
    for _ in range(ROUNDS):
        for _ in range(3):
            optimizer.zero_grad()
            model(prompt).sub(1).square().mean().backward()
            optimizer.step()
        for name, weight in model.state_dict().items():
            generators_weights[name].copy_(weight)

        asleep = millpond.torch.sleep(model, optimizer)
        give_turn(pipe)
        errors.append(take_turn(pipe))
        print(f"the trainer freed {asleep.freed_bytes >> 20} MiB; the error is {errors[-1]:.4f}")
        if len(errors) < ROUNDS:
            asleep.wake()
    return errors


def main() -> None:
    spawn = torch.multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    generator = spawn.Process(target=generate, args=(theirs,), daemon=True)
    generator.start()
    theirs.close()
    errors = train(ours)
    ours.send(None)
    generator.join()
    assert errors[-1] < errors[0], "the generator did not see the new weights"


if __name__ == "__main__":
    main()
