"""What the programs share."""

import random
from collections.abc import Callable
from typing import Any

import torch

Round = Callable[[int], list[torch.Tensor]]
"""From a seed to the round's results."""


def random_tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(1000, 30000, (batch, length), device="cuda")


def seeded(seed: int) -> random.Random:
    torch.manual_seed(seed)
    return random.Random(seed)


def new_model(kind: Any, *arguments: Any) -> Any:
    # It compiles a plan for each new shape, which would hide the allocator's time.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.manual_seed(0)
    with torch.device("cuda"):
        return kind(*arguments)


def new_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call, unused-ignore]


def inference(run: Round) -> Round:
    without_gradients: Round = torch.inference_mode()(run)
    return without_gradients
