"""Training on one stream."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from programs.common import Round, new_model, random_tokens, seeded


def train(batch: int = 16, lengths: tuple[int, int] = (64, 512), steps: int = 1) -> Round:
    """GPT-2 with AdamW and mixed precision, at a new length in each step."""
    model = new_model(GPT2LMHeadModel, GPT2Config()).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def run(seed: int) -> list[torch.Tensor]:
        dice, losses = seeded(seed), []
        for _ in range(steps):
            tokens = random_tokens(batch, dice.randint(*lengths))
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        return [*losses, model.transformer.h[0].attn.c_attn.weight.detach()]

    return run
