"""Programs with kernels running, and the most that each may reserve."""

import random

import torch
from common import MIB, new, tagged


def tightness(most):
    live, reserved = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    return reserved <= most(live), f"{reserved // MIB} MiB reserved for {live // MIB}"


def mlp(layers):
    def block():
        return torch.nn.Linear(2048, 8192), torch.nn.GELU(), torch.nn.Linear(8192, 2048)

    with torch.device("cuda"):
        return torch.nn.Sequential(*(each for _ in range(layers) for each in block())).bfloat16()


def case_training_in_a_tag():
    random.seed(1)
    with tagged("trainer"), torch.autograd.set_multithreading_enabled(False):
        model = mlp(8)
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(40):
            rows = random.randint(2048, 16384)
            model(torch.randn(rows, 2048, device="cuda", dtype=torch.bfloat16)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    return tightness(lambda live: 1.04 * live)


def case_streams_take_turns():
    random.seed(1)
    for stream in [torch.cuda.Stream() for _ in range(4)] * 3:
        with torch.cuda.stream(stream):
            tensors = [new(random.randint(1, 64) * MIB, 1) for _ in range(32)]
        stream.synchronize()
        del tensors
    return tightness(lambda live: 1.1 * live)
