"""One rank of FSDP2, with its five streams and one more that prefetches batches.

There is one GPU, so the other ranks are played by kernels: each holds the same shard and the same
gradients. FSDP2's own allocations, streams and events are those of a real run.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore
from transformers import LlamaConfig, LlamaForCausalLM

from programs.common import Round, new_model, new_stream, seeded

RANKS = 4


class _Collective:
    def allocate(self, size: Sequence[int], **options: Any) -> torch.Tensor:
        return torch.empty(size, **options)


class _AllGather(_Collective):
    def __call__(self, output_tensor: torch.Tensor, input_tensor: torch.Tensor, **_: Any) -> None:
        # This rank's own part of the output is the input.
        output_tensor.view(RANKS, -1)[1:] = input_tensor


class _ReduceScatter(_Collective):
    def __call__(self, output_tensor: torch.Tensor, input_tensor: torch.Tensor, **_: Any) -> None:
        output_tensor.copy_(input_tensor.view(RANKS, -1)[0])


def _sharded_llama() -> Any:
    if not dist.is_initialized():
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=RANKS)
    config = LlamaConfig(
        hidden_size=4096, intermediate_size=11008, num_hidden_layers=3, num_attention_heads=32
    )
    model = new_model(LlamaForCausalLM, config).train()
    mesh = init_device_mesh("cuda", (RANKS,))
    precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for part in (*model.model.layers, model):
        fully_shard(part, mesh=mesh, mp_policy=precision)
        part.set_custom_all_gather(_AllGather())
        part.set_custom_reduce_scatter(_ReduceScatter())
    return model


def fsdp(steps: int = 2) -> Round:
    """A 0.9-billion-parameter Llama with AdamW, at a new length in each step."""
    model, loader = _sharded_llama(), new_stream()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    text = torch.randint(1000, 30000, (1 << 16,)).pin_memory()

    def fetch(length: int) -> torch.Tensor:
        with torch.cuda.stream(loader):
            return text[length : 9 * length].to("cuda", non_blocking=True).view(8, length)

    def run(seed: int) -> list[torch.Tensor]:
        dice, losses = seeded(seed), []
        coming = fetch(dice.randint(512, 1280))
        for _ in range(steps):
            torch.cuda.current_stream().wait_stream(loader)
            tokens, coming = coming, fetch(dice.randint(512, 1280))
            tokens.record_stream(torch.cuda.current_stream())
            loss = model(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        return [*losses, model.lm_head.weight.to_local().detach()]

    return run
