"""Real programs with random weights. Each call of one is a round of steps, drawn from a seed."""

import random
from collections.abc import Callable
from typing import Any

import torch
from transformers import (
    BertConfig,
    BertModel,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
)

Round = Callable[[int], list[torch.Tensor]]
"""From a seed to the round's results."""


def _tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(1000, 30000, (batch, length), device="cuda")


def _seeded(seed: int) -> random.Random:
    torch.manual_seed(seed)
    return random.Random(seed)


def _model(kind: Any, config: Any) -> Any:
    # It compiles a plan for each new shape, which would hide the allocator's time.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.manual_seed(0)
    with torch.device("cuda"):
        return kind(config)


def _inference(run: Round) -> Round:
    without_gradients: Round = torch.inference_mode()(run)
    return without_gradients


def train(batch: int = 16, lengths: tuple[int, int] = (64, 512), steps: int = 10) -> Round:
    """GPT-2 with AdamW and mixed precision, at a new length in each step."""
    model = _model(GPT2LMHeadModel, GPT2Config()).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def run(seed: int) -> list[torch.Tensor]:
        dice, losses = _seeded(seed), []
        for _ in range(steps):
            tokens = _tokens(batch, dice.randint(*lengths))
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        return [*losses, model.transformer.h[0].attn.c_attn.weight.detach()]

    return run


def decode() -> Round:
    """A 0.5-billion-parameter Llama that fills a batch's cache and then extends it."""
    config = LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=8, num_attention_heads=16
    )
    model = _model(LlamaForCausalLM, config).bfloat16().eval()

    @_inference
    def run(seed: int) -> list[torch.Tensor]:
        dice, results = _seeded(seed), []
        for _ in range(2):
            tokens, cache = _tokens(dice.randint(8, 64), dice.randint(128, 1024)), None
            for _ in range(24):
                output = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
                tokens, cache = output.logits.argmax(-1), output.past_key_values
            results.append(output.logits)
        return results

    return run


def serve() -> Round:
    """BERT, answering requests of any shape on two streams in turn."""
    model = _model(BertModel, BertConfig()).half().eval()
    streams = [torch.cuda.Stream() for _ in range(2)]  # type: ignore[no-untyped-call, unused-ignore]

    @_inference
    def run(seed: int) -> list[torch.Tensor]:
        dice, results = _seeded(seed), []
        torch.cuda.synchronize()
        for request in range(40):
            stream = streams[request % 2]
            # A stream takes its next request when it has answered the last.
            stream.synchronize()
            with torch.cuda.stream(stream):
                tokens = _tokens(dice.randint(1, 128), dice.randint(32, 512))
                results.append(model(tokens).pooler_output)
        torch.cuda.synchronize()
        return results

    return run


PROGRAMS: dict[str, Callable[[], Round]] = {"train": train, "decode": decode, "serve": serve}
